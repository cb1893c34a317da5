package report

import (
	"strings"
	"testing"
)

func TestMaskDiff(t *testing.T) {
	const kept = "@@ -1,3 +1,3 @@\n-\tfor (int i = 1; i < n; i++)\n+ExampleOfALongNameInCamelCase\n 3f2a9c1e7b644d0a9c550e8d1b2a6f473f2a9c1e\n\n"
	if got := maskDiff(kept); got != kept {
		t.Errorf("got %q", got)
	}
	for _, line := range []string{
		"+DB_PASSWORD=hunter2", `-  "api_key": "hunter2",`, " url = https://a:hunter2@example.org", "+password: hunter2\r",
		"+b3BlbnNzaC1rZXktdjEAAAAAhunter2AAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW", "+Ahunter2==", `+const apiToken = "hunter2"`,
	} {
		if got := maskDiff(line + "\n"); strings.Contains(got, "hunter2") || got[0] != line[0] {
			t.Errorf("got %q", got)
		}
	}
}
