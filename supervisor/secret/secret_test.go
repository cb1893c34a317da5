package secret

import "testing"

func TestContent(t *testing.T) {
	const value = "a1b2c3d4e5f6a7b8c9d0e1f2"
	for text, want := range map[string][2]bool{ // anywhere, and among a tool's own files
		"-----BEGIN RSA PRIVATE KEY-----\nZHVtbXk=\n-----END RSA PRIVATE KEY-----":           {true, true},
		`{"k": "-----BEGIN PRIVATE KEY-----\nZHVtbXk=\n-----END PRIVATE KEY-----\n"}`:        {true, true},
		"-----BEGIN PGP PRIVATE KEY BLOCK-----\n\nZHVt\n-----END PGP PRIVATE KEY BLOCK-----": {true, true},
		"-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----":                        {},
		"it starts with `-----BEGIN PRIVATE KEY-----`":                                       {},
		"ghp_" + value:                        {true, true},
		"ghp_xxxxxxxxxxxxxxxxxxxxxxxx":        {},
		"npm_config_global_prefix_directory":  {},
		`{"refreshToken": "` + value + `"}`:   {true, true},
		"<password>" + value + "</password>":  {true, true},
		"commit = " + value:                   {},
		"password = hunter22":                 {false, true},
		"password = ${PASSWORD}":              {},
		"token:\n  colour: yellow":            {},
		"auth: browser":                       {},
		"password = /run/keys/database":       {},
		"index = https://ann:pw12@a.example/": {false, true},

		`user = "ann@a.example:` + value + `"`:         {true, true},
		"silent\n-u ann:hunter22":                      {false, true},
		"docker run -u root:staff":                     {},
		"user: root:staff":                             {},
		"Authorization: Bearer " + value:               {true, true},
		"header = Authorization: Basic YW5uOnB3MTI=":   {false, true},
		"Authorization: Bearer $TOKEN":                 {},
		"Authorization: Bearer eyJ0eXAiOiJKV1Q1a2b...": {},
		"https://ann:pw12@a.example":                   {true, true},
		"see https://ann:" + value + "@a.example":      {true, true},
		"https://a.example:8080/@ann":                  {},

		"url = ssh://git@a.example:22/x": {},
	} {
		if got := [2]bool{holdsSecret([]byte(text), false), holdsSecret([]byte(text), true)}; got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzContent(f *testing.F) {
	f.Add([]byte("token = a://b:@ PRIVATE KEY-----"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if holdsSecret(text, false) && !holdsSecret(text, true) {
			t.Error("a tool's own file is judged more leniently")
		}
	})
}
