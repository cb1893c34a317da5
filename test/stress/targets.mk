.PHONY: stress soak

stress: $(LIB)/libseccomp.a
	@deploy/setup test
	go run ./test/stress -trials '$(TRIALS)' $(if $(MODES),-modes '$(MODES)')

soak: $(LIB)/libseccomp.a
	@deploy/setup test
	go run ./test/stress -trials soak -modes '$(or $(MODES),seccomp)' $(if $(TIME),-soak $(TIME))
