.PHONY: conformance

conformance: $(LIB)/libseccomp.a
	go run ./test/conformance $(if $(SUITES),-suites '$(SUITES)') $(if $(MODES),-modes '$(MODES)') -only '$(value ONLY)' $(if $(ALL),-all)
