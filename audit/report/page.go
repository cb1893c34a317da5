package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"
)

var (
	//go:embed page/page.html
	page string
	//go:embed page/style.css
	style string
	//go:embed page/script.js
	script string
)

// WriteHTML writes the page. It does without html/template, which would make
// the linker keep every method and slow each start of guard.
func (r *Report) WriteHTML(out io.Writer) error {
	// Marshal escapes < and >, so nothing in the data can end its element.
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	policy := "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; " +
		"style-src " + digest(style) + "; script-src " + digest(script)
	_, err = strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script, "{{data}}", string(data)).WriteString(out, page)
	return err
}

func digest(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
