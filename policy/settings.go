package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// settings is the condition that a write may add certain keys, or any but certain
// keys, to a configuration file. Each setting is matched as the text `dotted.key=value`.
type settings struct {
	format       format
	adds, except []*regexp.Regexp
}

type format uint8

const (
	formatJSON format = iota
	formatGit
	formatJSONC
)

var formatNames = []string{"json", "git", "jsonc"}

var settingsFields = fields[settings]{
	"format": func(s *settings, n *yaml.Node) error { return readEnum(&s.format, "format", formatNames, n) },
	"adds":   func(s *settings, n *yaml.Node) error { return readList(&s.adds, one(parseExpression), n) },
	"except": func(s *settings, n *yaml.Node) error { return readList(&s.except, one(parseExpression), n) },
}

func (m *match) readSettings(n *yaml.Node) error {
	m.settings = &settings{}
	if err := settingsFields.read(m.settings, n); err != nil || m.settings.adds != nil || m.settings.except != nil {
		return err
	}
	return errors.New("settings has no `adds` or `except`; list the keys to look for, or the harmless ones")
}

// added reports whether a write adds one of the keys. If that cannot be told,
// it returns doubt.
func (s *settings) added(a *Action, doubt bool) bool {
	if a.Op != Write || a.is(setOf(kindMetadata, kindDirectory)) {
		return false
	}
	if a.Change == nil || a.Beneath {
		return doubt
	}
	after, err := s.flatten(a.Change.New)
	if err != nil {
		return doubt
	}
	// An old file that cannot be read vouches for nothing.
	before, _ := s.flatten(a.Change.Old)
	had := make(map[string]bool, len(before))
	for _, setting := range before {
		had[setting] = true
	}
	for _, setting := range after {
		if !had[setting] && (s.adds == nil || anyMatches(s.adds, setting)) && !anyMatches(s.except, setting) {
			return true
		}
	}
	return false
}

func (s *settings) flatten(data []byte) ([]string, error) {
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return nil, nil
	case s.format == formatGit:
		return GitSettings(data)
	case json.Valid(data):
	case s.format == formatJSONC:
		var err error
		if data, err = standardJSON(data); err != nil {
			return nil, err
		}
	default:
		return nil, errors.New("not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return flattenJSON(decoder, "", nil)
}

// maxKeyLength keeps a long key over many values from filling memory.
const maxKeyLength = 2048

// flattenJSON appends the settings in the next value, whose key, with a dot
// before it, is given. It goes by tokens, so that a key given twice is seen
// twice.
func flattenJSON(decoder *json.Decoder, key string, all []string) ([]string, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	if len(key) > maxKeyLength {
		return nil, errors.New("a key is too long")
	}
	if _, nested := token.(json.Delim); !nested {
		return append(all, fmt.Sprintf("%s=%v", key[min(1, len(key)):], token)), nil
	}
	for i := 0; decoder.More(); i++ {
		name := json.Token(i)
		if token == json.Delim('{') {
			if name, err = decoder.Token(); err != nil {
				return nil, err
			}
		}
		if all, err = flattenJSON(decoder, fmt.Sprintf("%s.%v", key, name), all); err != nil {
			return nil, err
		}
	}
	_, err = decoder.Token()
	return all, err
}
