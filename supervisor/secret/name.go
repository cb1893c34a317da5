package secret

import (
	"path"
	"strings"
)

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	// sourceTypes are code, what is built from it, and media.
	sourceTypes = setOf(`.c .h .cc .cpp .cxx .hpp .hh .s .S .go .rs .py .pyi .pyc .js .mjs .cjs .jsx .ts .tsx .mts .vue .svelte .java .kt .scala .cs .fs
		.swift .m .rb .php .pl .pm .lua .vim .el .ex .exs .erl .hs .ml .zig .dart .r .R .proto .cmake .mk .css .scss .html .map
		.o .a .so .rlib .rmeta .class .jar .wasm .node .pack .idx .png .jpg .jpeg .gif .svg .ico .woff .woff2 .ttf`)
	// sampleDirs hold other people's code, and keys that were made for tests.
	sampleDirs = setOf(`node_modules site-packages dist-packages vendor third_party test tests testdata fixtures __fixtures__ __tests__ examples`)

	keyTypes = setOf(`.key .p12 .pfx .jks .keystore .keytab .kdbx .ppk .keyring .tfstate .ovpn .kubeconfig`)
	// dataTypes can be told by the last word of their name.
	dataTypes = setOf(`.json .yaml .yml .toml .ini .conf .cfg .txt .csv .xml .db .sqlite .dat .env .bak .old`)
	// Anywhere, a name that ends in one of secretWords tells. Among a tool's own files so does
	// one of toolWords, with which a project names its templates.
	secretWords = setOf(`credentials creds passwords apikey kubeconfig netrc pgpass logins`)
	toolWords   = setOf(`credential secret secrets password auth oauth token tokens key keys cookie cookies history histfile zhistory`)
	// storeFiles are what browsers keep log-ins in, wherever the profile is.
	storeFiles = setOf(`auth.json key3.db key4.db cookies.sqlite Cookies`)
	// storeDirs hold nothing but secrets, among a tool's own files.
	storeDirs = setOf(`credentials secrets tokens keyrings .mozilla .thunderbird .librewolf`)
	// messageDirs hold translations, each file named after the page that it is for.
	messageDirs = setOf(`locale locales i18n l10n lang translations`)
	// Below one of styleDirs, tokens are colours and sizes.
	styleDirs = setOf(`theme themes design styles`)

	// plainSettings are owner-only because their tools write every file so.
	plainSettings = setOf(`.gitconfig .gitignore .gitignore_global .editorconfig .inputrc .vimrc .tool-versions .tmux.conf
		htoprc mimeapps.list user-dirs.dirs user-dirs.locale`)
)

// isSource reports whether a file belongs to a project's code, its tests or its history.
func (f *Finder) isSource(file string) bool {
	dir, name := path.Split(file)
	if sourceTypes[path.Ext(name)] || strings.Contains(dir, ".git/") && !strings.HasSuffix(dir, ".git/") && name != "config" {
		return true
	}
	// Neither ~/test nor ~/.config/tool/test is a project's.
	skipped := 2
	for _, home := range f.homes {
		if entry, ok := entryIn(home, file); ok {
			if dir, skipped = dir[len(home):], 1; entry[0] == '.' {
				skipped = 3
			}
			break
		}
	}
	for name := range strings.SplitSeq(strings.TrimPrefix(dir, "/"), "/") {
		if skipped--; sampleDirs[name] && (skipped < 0 || name == "node_modules") {
			return true
		}
	}
	return false
}

func isPlainSettings(file string) bool {
	dir, name := path.Split(file)
	return plainSettings[name] || strings.HasSuffix(dir, "git/") || strings.HasSuffix(dir, "/configstore/") && strings.HasPrefix(name, "update-notifier-")
}

// isTelling reports whether a path says that it is a secret's.
func isTelling(file string, own bool) bool {
	dir, name := path.Split(file)
	ext := path.Ext(strings.TrimPrefix(name, "."))
	parent, grandparent := path.Base(dir), path.Base(path.Dir(path.Clean(dir)))
	if !own && dataTypes[ext] && messageDirs[grandparent] && isLanguage(parent) {
		return false
	}
	if keyTypes[ext] || storeFiles[name] || strings.HasPrefix(name, "Login Data") {
		return true
	}
	if stem := strings.TrimSuffix(name, ext); ext == "" || dataTypes[ext] {
		word := strings.ToLower(stem[strings.LastIndexAny(stem, "._- ")+1:])
		if secretWords[word] || strings.TrimPrefix(stem, ".") == "secrets" || own && toolWords[word] && !isStyle(parent, word) {
			return true
		}
	}
	if own {
		above := ""
		for name := range strings.SplitSeq(dir, "/") {
			if storeDirs[name] && !isStyle(above, name) {
				return true
			}
			above = name
		}
	}
	return false
}

func isStyle(dir, name string) bool { return name == "tokens" && styleDirs[dir] }

// isLanguage reports whether a name is like en, pt-BR or zh_Hans.
func isLanguage(name string) bool {
	return len(name) == 2 || len(name) > 3 && (name[2] == '-' || name[2] == '_')
}
