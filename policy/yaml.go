package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits on one file.
const (
	// MaxFileSize is in bytes.
	MaxFileSize = 8 << 20
	maxRules    = 50_000
	// maxExpanded bounds a file, in bytes, with its aliases expanded, and
	// maxPatterns counts its paths and commands with their braces expanded.
	maxExpanded     = 2 * MaxFileSize
	maxPatterns     = 200_000
	maxNesting      = 16
	maxAlternatives = 256
	maxValueLength  = 4096
)

// Error is a mistake at a line of a file.
type Error struct {
	File string
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// at places an error at a node, unless it has a closer place already.
func at(n *yaml.Node, err error) error {
	if err == nil {
		return nil
	}
	if _, placed := errors.AsType[*Error](err); placed {
		return err
	}
	return &Error{Line: n.Line, Err: err}
}

// A reader takes one value of a document.
type reader func(*yaml.Node) error

// readDocument hands the one document of a file to read, if there is any.
func readDocument(name string, data []byte, read reader) error {
	if len(data) > MaxFileSize {
		return fmt.Errorf("%s: larger than %d MiB; split it", name, MaxFileSize>>20)
	}
	err := readOnlyDocument(yaml.NewDecoder(bytes.NewReader(data)), read)
	if placed, ok := errors.AsType[*Error](err); ok {
		placed.File = name
	}
	return err
}

func readOnlyDocument(decoder *yaml.Decoder, read reader) error {
	for seen := false; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(err)
		}
		root := document.Content[0]
		if isNull(root) {
			continue
		}
		if seen {
			return at(&document, errors.New("a second YAML document; remove the --- and join the two"))
		}
		seen = true
		budget := maxExpanded
		if err := inlineAliases(root, 0, &budget); err != nil {
			return err
		}
		if err := read(root); err != nil {
			return at(root, err)
		}
	}
}

// syntaxError recovers the line from the parser's message.
func syntaxError(err error) error {
	line, message := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if m := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = m[2]
	}
	hint := "indent with spaces, and quote values that hold any of * { } [ ] : #"
	if strings.Contains(message, "UTF-") || strings.Contains(message, "control characters") {
		hint = "save the file as UTF-8"
	}
	return &Error{Line: line, Err: fmt.Errorf("not valid YAML: %s; %s", message, hint)}
}

// inlineAliases replaces each alias by what it names, within the limits. A
// cycle runs into the one on nesting.
func inlineAliases(n *yaml.Node, depth int, budget *int) error {
	switch *budget -= len(n.Value) + len(", "); {
	case *budget < 0:
		return at(n, fmt.Errorf("over %d MiB once aliases are expanded; use fewer", maxExpanded>>20))
	case depth > maxNesting:
		return at(n, fmt.Errorf("nested over %d deep; does an alias refer to itself?", maxNesting))
	case len(n.Value) > maxValueLength:
		return at(n, fmt.Errorf("a value is over %d bytes long; shorten it", maxValueLength))
	}
	for i, child := range n.Content {
		if child.Kind == yaml.AliasNode {
			n.Content[i] = child.Alias
		}
		if err := inlineAliases(n.Content[i], depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// entries visits a mapping, and then what it merges with <<, each key once.
func entries(n *yaml.Node, visit func(key string, value *yaml.Node) error) error {
	if n.Kind != yaml.MappingNode {
		return at(n, errors.New("expected `key: value` pairs here, with a plain space after each colon"))
	}
	seen := map[string]bool{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case seen[key.Value]:
			return at(key, fmt.Errorf("%q is given twice; keep one", key.Value))
		default:
			seen[key.Value] = true
			if err := visit(key.Value, value); err != nil {
				return at(key, err)
			}
		}
	}
	if merged == nil {
		return nil
	}
	return items(&yaml.Node{Kind: yaml.SequenceNode, Content: merged}, func(other *yaml.Node) error {
		return entries(other, func(key string, value *yaml.Node) error {
			if seen[key] {
				return nil
			}
			seen[key] = true
			return visit(key, value)
		})
	})
}

// fields says how each key of a mapping is read into a T.
type fields[T any] map[string]func(*T, *yaml.Node) error

func (f fields[T]) read(into *T, n *yaml.Node) error {
	return entries(n, func(key string, value *yaml.Node) error {
		if f[key] == nil {
			return unknown("key", key, slices.Sorted(maps.Keys(f)))
		}
		return f[key](into, value)
	})
}

// items visits a list, flattened so that an alias can splice in another. A
// single value stands for a list of one.
func items(n *yaml.Node, visit reader) error {
	if n.Kind != yaml.SequenceNode {
		return at(n, visit(n))
	}
	for _, item := range n.Content {
		if err := items(item, visit); err != nil {
			return err
		}
	}
	return nil
}

// texts visits a list of plain values, which must not be empty: a key that
// matched nothing, or everything, would be a silent surprise.
func texts(n *yaml.Node, visit func(string) error) error {
	count := 0
	err := items(n, func(item *yaml.Node) error {
		count++
		value, err := text(item)
		if err != nil {
			return err
		}
		return visit(value)
	})
	if err == nil && count == 0 {
		return errors.New("the list is empty; fill it or remove the key")
	}
	return err
}

func text(n *yaml.Node) (string, error) {
	value := strings.TrimSpace(n.Value)
	switch {
	case n.Kind != yaml.ScalarNode:
		return "", at(n, errors.New("expected one plain value here; quote it if it holds brackets, braces or a colon"))
	case value == "":
		return "", errors.New("the value is missing; give one or remove the key")
	}
	return value, nil
}

func readText(into *string, n *yaml.Node) (err error) {
	*into, err = text(n)
	return err
}

func readBool(into *bool, n *yaml.Node) error {
	if isNull(n) || n.Decode(into) != nil {
		return fmt.Errorf("%q is neither true nor false", n.Value)
	}
	return nil
}

// readEnum reads one of names, as its place among them.
func readEnum[T ~uint8](into *T, what string, names []string, n *yaml.Node) error {
	value, err := text(n)
	if err == nil {
		*into, err = parseEnum[T](what, names, value)
	}
	return err
}

func readSet[T ~uint8](into *set[T], what string, names []string, n *yaml.Node) error {
	return texts(n, func(value string) error {
		member, err := parseEnum[T](what, names, value)
		*into |= setOf(member)
		return err
	})
}

func parseEnum[T ~uint8](what string, names []string, value string) (T, error) {
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, value) })
	if i < 0 {
		return 0, unknown(what, value, names)
	}
	return T(i), nil
}
