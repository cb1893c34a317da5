.PHONY: test-deploy
test-deploy: manual $(NFPM)
	test/deploy/run $(NFPM)
