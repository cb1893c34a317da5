.PHONY: test-kernels
test-kernels: $(LIB)/libseccomp.a
	test/kernels/run $(TARGETS)
