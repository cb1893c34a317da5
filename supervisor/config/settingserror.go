package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// settingsError puts the YAML library's errors as FILE:LINE and in the words of
// the file, not of Go's types.
func settingsError(path string, err error) error {
	messages := []string{strings.TrimPrefix(err.Error(), "yaml: ")}
	if several, ok := errors.AsType[*yaml.TypeError](err); ok {
		messages = several.Errors
	} else if messages[0] != err.Error() {
		messages[0] += "; it must be valid YAML in UTF-8, indented with spaces"
	}
	var errs []error
	for _, message := range messages {
		line := "1"
		if m := regexp.MustCompile(`(?s)^line (\d+): (.*)`).FindStringSubmatch(message); m != nil {
			line, message = m[1], m[2]
		}
		if m := regexp.MustCompile(`(?s)^field (.*) not found in type (\S+)$`).FindStringSubmatch(message); m != nil {
			message = fmt.Sprintf("unknown key %q; use one of: %s", m[1], strings.Join(keysOf(typeNamed(m[2], reflect.TypeFor[Settings]())), ", "))
		} else if m := regexp.MustCompile(`(?s)^cannot unmarshal .* into (\S+)$`).FindStringSubmatch(message); m != nil {
			message = "expected " + shapeOf(m[1]) + " here"
		}
		errs = append(errs, fmt.Errorf("%s:%s: %s", path, line, message))
	}
	return errors.Join(errs...)
}

func shapeOf(goType string) string {
	switch {
	case strings.HasPrefix(goType, "[]"):
		return "a list, as [a, b] or lines that begin with a dash,"
	case goType == "bool":
		return "true or false"
	case goType == "string":
		return "one plain value"
	}
	return "`key: value` pairs"
}

// typeNamed finds a struct beneath t, or nil. Letter case does not count, as a
// type's UnmarshalYAML decodes into its lower-case twin.
func typeNamed(name string, t reflect.Type) reflect.Type {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return typeNamed(name, t.Elem())
	case reflect.Struct:
		if strings.EqualFold(t.String(), name) {
			return t
		}
		for field := range t.Fields() {
			if tag := field.Tag.Get("yaml"); tag == "" || tag == "-" {
				continue
			}
			if found := typeNamed(name, field.Type); found != nil {
				return found
			}
		}
	}
	return nil
}

func keysOf(t reflect.Type) (keys []string) {
	if t == nil {
		return []string{"those in docs/settings.md"}
	}
	for field := range t.Fields() {
		switch key, options, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case options == "inline":
			keys = append(keys, keysOf(field.Type)...)
		case key != "" && key != "-":
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
