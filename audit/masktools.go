package audit

import "strings"

// tool says where a program takes secrets that no name gives away. Its lists
// have a space between entries.
type tool struct {
	secrets string // flags whose value is a secret
	logins  string // flags whose value is a name, the divider and a secret
	divider string // also in an operand such as name:secret@host, if embeds is set
	embeds  bool
	operand int // which operand from here on is a secret, counting from 1

	attached bool // only as -pVALUE: alone, the flag prompts
	detached bool // never as -kVALUE, which is another flag
	once     bool // what follows is another program's
	reads    bool // its standard input is a secret
	assigns  bool // in each operand NAME=VALUE, the value is a secret
}

func toolNamed(name string) (tool, bool) {
	switch name {
	case "curl":
		return tool{secrets: "-b --oauth2-bearer", logins: "-u -U -E --user --proxy-user --cert --proxy-cert", divider: ":", embeds: true}, true
	case "http", "https", "xh", "hey":
		return tool{logins: "-a", divider: ":", embeds: true}, true
	case "ab":
		return tool{logins: "-A -P", divider: ":"}, true
	case "etcdctl":
		return tool{logins: "--user", divider: ":"}, true
	case "smbclient", "rpcclient", "smbget", "samba-tool":
		return tool{logins: "-U --user", divider: "%"}, true
	case "lftp":
		return tool{logins: "-u", divider: ","}, true
	case "sqlplus", "expdp", "impdp":
		return tool{divider: "/", embeds: true}, true
	case "mysql", "mysqldump", "mysqladmin", "mysqlimport", "mysqlsh", "mysqlcheck", "mysqlshow", "mysqlbinlog", "mysqlpump",
		"mariadb", "mariadb-dump", "mariadb-admin", "mariadb-check", "7z", "7za", "7zz", "rar", "unrar":
		return tool{secrets: "-p", attached: true}, true
	case "sshpass":
		return tool{secrets: "-p", once: true}, true
	case "mongo", "mongosh", "mongodump", "mongorestore", "mongoexport", "mongoimport", "twine", "cqlsh", "cypher-shell", "couchbase-cli", "useradd", "usermod",
		"unlock-keychain", "create-keychain":
		return tool{secrets: "-p"}, true
	case "redis-cli", "valkey-cli":
		return tool{secrets: "-a"}, true
	case "zip", "unzip", "sqlcmd", "bcp", "ipmitool", "mosquitto_pub", "mosquitto_sub": //nolint:misspell // its name
		return tool{secrets: "-P"}, true
	case "ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami", "add-generic-password", "add-internet-password":
		return tool{secrets: "-w"}, true
	case "ldappasswd":
		return tool{secrets: "-w -s -a"}, true
	case "ssh-keygen":
		return tool{secrets: "-N -P"}, true
	case "openssl":
		return tool{secrets: "-k -K -hmac -passin -passout", detached: true}, true
	case "nuget":
		return tool{secrets: "-k"}, true
	case "influx":
		return tool{secrets: "-p -t"}, true
	case "doctl", "codecov":
		return tool{secrets: "-t"}, true
	case "snmpwalk", "snmpget", "snmpset", "snmpbulkwalk":
		return tool{secrets: "-c -A -X"}, true
	case "pdftotext", "pdfinfo", "pdftoppm":
		return tool{secrets: "-upw -opw", detached: true}, true
	case "wpa_passphrase":
		return tool{operand: 2, reads: true}, true
	case "chpasswd", "kinit", "smbpasswd", "cryptsetup":
		return tool{reads: true}, true
	case "docker", "podman", "buildah", "skopeo", "helm", "oc", "az", "aws", "gh", "kubectl", "vault", "cargo", "ngrok",
		"nmcli", "rabbitmqctl", "htpasswd", "sudo", "cf", "mc", "rclone", "ansible-vault", "neo4j-admin", "pdftk", "passwd",
		"mosquitto_passwd", //nolint:misspell // its name
		"machine":          // a line of .netrc
		return tool{}, true
	}
	return tool{}, false
}

// toolAfter is toolNamed for a word that changes what a program's later ones mean.
func toolAfter(program, last, word string) (tool, bool) {
	switch program {
	case "docker", "podman", "buildah", "skopeo", "helm", "oc", "az", "aws", "gh", "kubectl":
		switch word {
		case "login", "server":
			return tool{secrets: "-p"}, word == "login" || program == "az"
		case "secret", "put-parameter":
			return tool{secrets: "--value --body -b", logins: "--from-literal", divider: "=", reads: true}, true
		}
	case "vault", "cargo":
		return tool{operand: 1, reads: true}, !strings.HasPrefix(last, "-") && last != "test" && (word == "login" || word == "unseal")
	case "ngrok":
		return tool{operand: 1}, word == "authtoken" || word == "add-authtoken"
	case "mysqladmin", "mariadb-admin", "nmcli", "machine":
		return tool{operand: 1}, word == "password"
	case "rclone", "ansible-vault", "neo4j-admin", "pdftk":
		return tool{operand: 1}, word == "obscure" || word == "encrypt_string" || word == "set-initial-password" || word == "pass" || strings.HasSuffix(word, "_pw")
	case "cf":
		return tool{operand: 2}, word == "auth"
	case "mc":
		return tool{operand: 4}, word == "set" // an alias, a URL, a name
	case "passwd":
		return tool{reads: true}, word == "--stdin"
	case "redis-cli", "valkey-cli":
		return tool{operand: 1}, strings.EqualFold(word, "auth") || word == "requirepass" || word == "masterauth"
	case "openssl":
		return tool{operand: 1, reads: true}, word == "passwd"
	case "rabbitmqctl":
		return tool{operand: 2}, word == "add_user" || word == "change_password"
	case "htpasswd", "mosquitto_passwd": //nolint:misspell // its name
		if strings.HasPrefix(word, "-") && strings.Contains(word, "b") {
			return tool{operand: 3 - strings.Count(word, "n")}, true // -n names no file
		}
	case "sudo":
		return tool{reads: true}, isCluster(word, "S")
	}
	return tool{}, false
}

// toolOfPhrase is toolNamed for two words that mean the same in most programs.
func toolOfPhrase(first, second string) (tool, bool) {
	switch second {
	case "login":
		return tool{secrets: "-p"}, first != "" && first[0] != '-' && !strings.HasSuffix(first, "/")
	case "set", "put", "create", "add":
		isStore := first == "secret" || first == "secrets" || first == "kv" && second == "put" || first == "env" && second == "add"
		return tool{secrets: "--value --body", assigns: second == "set" || second == "put", reads: true}, isStore
	}
	if strings.HasPrefix(second, "http-basic.") {
		return tool{operand: 2}, true
	}
	return tool{}, false
}

// match reports whether a word is one of the flags, and where in it the value
// begins: at its end, if that is the next word.
func (t *tool) match(flags, word string) (value int, ok bool) {
	for flag := range strings.FieldsSeq(flags) {
		switch rest, found := strings.CutPrefix(word, flag); {
		case found && (rest == "" || len(flag) == len("-x") && !t.detached):
			return len(flag), true
		case found && rest[0] == '=':
			return len(flag) + 1, true
		case len(flag) == len("-x") && t.divider == ":": // after flags that take no value: -fsSLu
			if at := skip(word, 1, "fsSLkvi"); at < len(word) && word[at] == flag[1] {
				return at + 1, true
			}
		}
	}
	return 0, false
}

// password finds the secret in the login that begins at from.
func (t *tool) password(word string, from int) []span {
	divider := until(word, from, t.divider)
	if divider == len(word)-1 && t.divider == ":" {
		return secretAt(word, from, divider) // a key as the name, with no password
	}
	return secretAt(word, min(divider+1, len(word)), len(word))
}

// embedded finds the secret in name:secret@host.
func (t *tool) embedded(word string) []span {
	divider, at := skipName(word, 0), strings.LastIndexByte(word[:until(word, 0, " ?")], '@')
	if !t.embeds || divider == 0 || at < divider || word[divider] != t.divider[0] || strings.Contains(word[divider+1:at], "/") {
		return nil
	}
	return secretAt(word, divider+1, at)
}
