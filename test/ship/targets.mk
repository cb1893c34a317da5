# Shipping, against real OpenSearch and ClickHouse servers.
.PHONY: test-ship
test-ship: $(LIB)/libseccomp.a
	@deploy/setup test
	go test -trimpath -tags netgo,servers -count=1 -timeout 30m -run '^TestServers' ./test
