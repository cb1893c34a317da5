package policy

import (
	"bytes"
	"errors"
	"slices"

	"github.com/tailscale/hujson"
)

// maxBrackets bounds the depth of the parser's recursion.
const maxBrackets = 10000

// standardJSON takes out comments and trailing commas.
func standardJSON(data []byte) ([]byte, error) {
	// An editor ends a comment at these too, and would find settings in the rest of it.
	if bytes.ContainsAny(bytes.ReplaceAll(data, []byte("\r\n"), nil), "\r\u2028\u2029") {
		return nil, errors.New("an unusual line end")
	}
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxBrackets {
		return nil, errors.New("too many brackets")
	}
	// The library changes its input, and wants a last comment to end in a newline.
	return hujson.Standardize(slices.Concat(data, []byte("\n")))
}
