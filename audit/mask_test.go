package audit

import (
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"
)

// The keys are put together here so that no scanner takes them for real ones.
var (
	random36 = strings.Repeat("a1B2c3", 6)
	pemBegin = "-----BEGIN OPENSSH " + "PRIVATE KEY-----"
)

// secretLines have each secret between « and ».
var secretLines = []string{
	`curl -H 'Authorization: Bearer «abc123»' https://u:«pw»@example.org`,
	`curl -H "authorization: «abc123»" x`,
	`curl -H 'Proxy-Authorization: Basic «dTpwdw==»' x`,
	`curl -H 'Authorization: Negotiate «abc»' x`,
	`curl -H 'X-Api-Key: «abc»' -H PRIVATE-TOKEN:«def» x`,
	`curl '-HAuthorization: Bearer «abc»' x`,
	`curl --header='Authorization: token «abc»' x`,
	`curl -H 'Cookie: «a=1; b=2»' x`,
	`curl -u alice:«pw» x`,
	`curl -sSu 'alice:«two words»' x`,
	`curl -ualice:«pw» --user=bob:«pw» --proxy-user c:«pw» x`,
	`curl -u «key»: x`,
	`curl 'https://x/y?a=1&access_token=«abc»&b=2&key=«def»&X-Amz-Signature=«0a»'`,
	`curl -d 'password=«pw»&user=alice' x`,
	`curl -d '{"user": "alice", "password": "«p\"w»"}' x`,
	`curl -d '{"apiKey":"«abc»"}' x`,
	`git clone https://«0123456789abcdef0123456789»@example.org/r`,
	`git clone https://«0123456789abcdef0123456789:x-oauth-basic»@example.org/r`,
	`git -c 'http.extraHeader=Authorization: Basic «abc»' fetch`,
	`psql postgres://app:«p@ss:w»@db:5432/x`,
	`psql 'host=db password=«pw» user=a'`,
	`redis-cli -u redis://:«pw»@db`,
	`redis-cli -a «pw» ping`,
	`login --password «pw» --token=«abc» --client-secret '«a b»' -api-key «-abc» next`,
	`mysql -u root -p«pw» db`,
	`sudo -u db /usr/bin/mysqldump -p'«p w»' db`,
	`sshpass -p «pw» ssh -p 22 host`,
	`docker login -u a -p «pw» registry`,
	`openssl rsa -passin «pass:pw»`,
	`env GITHUB_TOKEN=«abc» PGPASSWORD='«a b»' STRIPE_KEY=«x» DB_PASS=«y» make`,
	`docker run -e AWS_SECRET_ACCESS_KEY=«a/b+c» image`,
	`kubectl create secret generic s --from-literal=password=«pw»`,
	`java -Ddb.password=«pw» -jar x`,
	`npm config set //registry.example/:_authToken «abc»`,
	`aws configure set aws_secret_access_key «abc»`,
	`sh -c 'API_TOKEN=«abc» rm -rf build'`,
	`ssh host 'API_TOKEN=«abc» deploy'`,
	`python3 -c 'connect(password = "«pw»")'`,
	`python3 -c "connect(password='«pw»', token = '«abc»')"`,
	`python3 -c 'environ["API_TOKEN"] = "«abc»"'`,
	`curl -H 'Authorization: «AWS4-HMAC-SHA256 Credential=a/b, Signature=0a»' x`,
	`mysql -e "create user a identified by '«pw»'"`,
	`psql -c "ALTER USER app WITH PASSWORD '«pw»'"`,
	`curl -b '«session=a; b=c»' -E cert.pem:«pw» -fsSLualice:«pw» --proxy-user=a:«pw» -x a:«pw»@proxy:3128 b:«pw»@example.org/x`,
	`curl -H 'X-Auth-Key: «a»' -H 'Ocp-Apim-Subscription-Key: «a»' -H 'DD-APPLICATION-KEY: «a»' -H 'token: «a»' -H 'Secret: «a»' x`,
	`curl -H 'Authorization: OAuth2 «abc»' -H 'X-Custom: Bearer «abc123»' x`,
	`curl --json '{"pwd":"«pw»","password":«1234»,"page":1}' -d '<password>«pw»</password>' x`,
	`curl https://hooks.slack.com/services/«T0/B0/abc» https://discord.com/api/webhooks/«1/abc» https://a.webhook.office.com/«b/c»`,
	`curl https://api.telegram.org/bot«1:abc/sendMessage»`,
	`curl 'https://x/?code=«0123456789abcdef»&user[password]=«pw»&appid=«a»&next=y%3Ftoken%3D«abc»&X-Amz-Credential=«a»'`,
	`http -a alice:«pw» x`,
	`git clone https://u:«a/b+c»@example.org/r`,
	`git config --global github.token «abc»`,
	`poetry config pypi-token.pypi «abc»`,
	`sqlplus scott/«pw»@db`,
	`java -jar x jdbc:oracle:thin:scott/«pw»@db:1521`,
	`migrate -database 'root:«pw»@tcp(localhost:3306)/db'`,
	`sqlcmd 'Server=a;Uid=b;Pwd=«pw»;SharedAccessSignature=«a»'`,
	`az keyvault secret set --name a --value «abc»`,
	`aws secretsmanager put-secret-value --secret-id a --secret-string «abc»`,
	`aws ssm put-parameter --name a --value «abc»`,
	`gh secret set NAME --body «abc»`,
	`kubectl create secret generic s --from-literal=a=«b» --from-literal c=«d»`,
	`vault login -no-print «abc»`,
	`cargo login «abc»`,
	`dotnet nuget push a -k «abc»`,
	`openssl enc -k «pw» -K «0a» -in a`,
	`openssl passwd -6 «pw»`,
	`keytool -srcstorepass «pw» -keypass «pw»`,
	`ssh-keygen -t ed25519 -N «pw» -f key`,
	`htpasswd -bc file user «pw»`,
	`smbclient -U user%«pw» //h/s`,
	`lftp -u user,«pw» host`,
	`ipmitool -U a -P «pw»`,
	`unrar x -p«pw» a.rar`,
	`mysql -u vault -p«pw»`,
	`mysqladmin password «pw»`,
	`mysql -e "ALTER USER a IDENTIFIED WITH mysql_native_password BY '«pw»'"`,
	`psql -c "CREATE ROLE a SUPERUSER PASSWORD '«pw»'"`,
	`redis-cli AUTH «pw»`,
	`rabbitmqctl add_user a «pw»`,
	`run --requirepass «a» --authkey «a» --otp «1» --license-key «a» --encryption-key=«a» --pw «a» --crypt-password2 «a»`,
	`env DB_PWD=«a» GH_PAT=«a» JWT=«a» DBPASS=«a» GOOGLE_CREDENTIALS=«a» SECRET_KEY_2=«a» API_TOKEN_PROD=«a» TLS_KEY_B64=«a» make`,
	`echo 'machine h login u password «pw»' 'aws_secret_access_key = «abc»' 'token: «abc»'`,
	`python3 -c 'get(u, auth=("a", "«pw»"))'`,
	`ruby -e 'x(:password => "«pw»")'`,
	`echo «SG.` + random36 + `.` + random36 + `» «ya29.` + random36 + `» «hvs.` + random36 + `» «GOCSPX-` + random36 + `»`,
	`echo «ghp_` + random36 + `» «sk-ant-api03-` + random36 + `» «AKIA` + `ABCDEFGHIJKLMNOP»`,
	`echo «eyJ` + random36 + `.eyJzdWIi.c2ln-_»`,
	`echo '` + pemBegin + "«\nb3BlbnNz\naC1rZXk=\n»-----END OPENSSH PRIVATE KEY-----'",
}

var ordinaryLines = []string{
	`gcc -O2 -DKEY=1 -pthread -o a.o -c a.c`,
	`mkdir -p a/b`,
	`ssh -p 2222 git@example.org`,
	`git clone ssh://git@example.org:22/r`,
	`git commit -m 'auth: refresh the token when the password expires'`,
	`git commit -m 'fix token: handle expiry'`,
	`git -c credential.helper=store -c core.askPass=true push -u origin a:b`,
	`git checkout 0123456789abcdef0123456789abcdef01234567`,
	`grep -rn password src`,
	`grep 'token=' 'a file'`,
	`grep -e "password:" -e "secret" config`,
	`grep 'Authorization: Bearer' log`,
	`grep -r -- '` + pemBegin + `' .`,
	`docker run -p 80:80 -u 1000:1000 image`,
	`docker login --password-stdin registry`,
	`docker pull example.org/auth-token:1.2`,
	`docker build --secret id=npm,src=.npmrc .`,
	`mysql -p db`,
	`psql --no-password db`,
	`run --token-file t --max-tokens 5 --bypass x --password --verbose`,
	`env PWD=/a SSH_AUTH_SOCK=/s TOKEN_FILE=t CACHE_KEY=v1 npm_config_registry=x USE_TOKEN=true make`,
	`curl https://example.org/@scope/pkg?page=2`,
	`curl https://example.org?mail=a@b.c`,
	`pip install sk-learn-contrib-extras hf_transfer_library_name`,
	`python3 -c 'token = lexer.next(); assert token == "a"'`,
	`cargo test auth_token::parses`,
	`kubectl get secret db-password -o yaml`,
	`kubectl create configmap c --from-literal=a=b`,
	`docker pull alpine:3@sha256:0a`,
	`curl http://localhost:4873/@scope/pkg 'https://x/?code=US' -H From:a -d to=a@b.c`,
	`openssl req -key a.key -keyout b.key`,
	`vault login -method=oidc role=dev`,
	`git config user.name a`,
	`git commit -m 'Use the Bearer scheme'`,
	`env OLDPWD=/a GOOGLE_APPLICATION_CREDENTIALS=/a.json KEY_2=a make`,
}

func expand(marked string) (line, want string) {
	for i, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
		line += part
		if i%2 == 1 {
			part = masked
		}
		want += part
	}
	return line, want
}

func words(t *testing.T, line string) []string {
	t.Helper()
	argv, err := shell.Fields(strings.ReplaceAll(line, masked, "MASKED"), func(string) string { return "" })
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	for i := range argv {
		argv[i] = strings.ReplaceAll(argv[i], "MASKED", masked)
	}
	return argv
}

func TestMask(t *testing.T) {
	// As Claude Code runs a line.
	wrap := func(line string) []string {
		return []string{"bash", "-c", "source s && eval '" + strings.ReplaceAll(line, "'", `'"'"'`) + "' < /dev/null"}
	}
	for _, marked := range slices.Concat(secretLines, ordinaryLines) {
		line, want := expand(marked)
		if got := MaskLine(line); got != want {
			t.Errorf("line\n got %s\nwant %s", got, want)
		}
		argv := words(t, line)
		if got := Mask(argv); !slices.Equal(got, words(t, want)) {
			t.Errorf("argv\n got %s\nwant %s", Quote(got), want)
		}
		if !slices.Equal(argv, words(t, line)) {
			t.Errorf("Mask changed its argument: %s", line)
		}
		if got := Mask(wrap(line)); !slices.Equal(got, wrap(want)) {
			t.Errorf("wrapped\n got %s\nwant %s", got[2], wrap(want)[2])
		}
	}
}

func TestMaskLine(t *testing.T) {
	for _, marked := range []string{
		`export API_TOKEN=«abc»; mysql -p«pw»|cat&&mkdir -p x`,
		`TOKEN=$(cat file) curl -H "Authorization: Bearer $TOKEN" -u "a:${PW}" --password "$PW" x`,
		`PASSWORD='«$ecret»' run`,
		`run --password «a»'«b»'"«c»" next`,
		"run --password \\\n  «pw» next",
		`curl -d "{\"password\": \"«pw»\"}" x`,
		`x=$(curl -u a:«pw» y)`,
		"cat > c.yaml <<EOF\n# it's secret\npassword: «pw»\napi_key: «abc»\nEOF\nmysql -p«pw»",
		"cat > k <<EOF\n" + pemBegin + "«\nb3BlbnNz\n»-----END OPENSSH PRIVATE KEY-----\nEOF",
		`echo '«root:pw»' | chpasswd; echo kept | cat; echo «pw» | sudo -S ls`,
		`printf '%s\n' «abc» | docker login -u a --password-stdin; gh auth login --with-token <<< «abc»`,
		`echo "$TOKEN" | docker login --password-stdin; echo kept || sudo -S ls; echo kept | sudo tee f`,
		`PASSWORD=$'«pw»' run`,
		"cat > c.ini <<EOF\n  token: «abc»\npassword = «pw»\nEOF",
		// What is masked must not be a place to hide a command.
		"echo " + pemBegin + "\nrm -rf /",
		"echo " + pemBegin + "«\n" + random36 + "»\nrm -rf /",
		`echo x-token: «a»; rm -rf /`,
	} {
		if line, want := expand(marked); MaskLine(line) != want {
			t.Errorf("\n got %s\nwant %s", MaskLine(line), want)
		}
	}
}

func TestMaskOtherFields(t *testing.T) {
	for _, marked := range []string{
		"/tmp/data.zip?token=«abc»&page=2", "https://u:«pw»@example.org/r", "/a/node_modules/@scope/b",
		"/a/token=b/c", "/a/?token=«b»/.git/hooks/pre-commit",
	} {
		if path, want := expand(marked); MaskPath(path) != want {
			t.Errorf("got %s, want %s", MaskPath(path), want)
		}
	}
	if reason, want := expand(`it's broken: Get "https://u:«pw»@x/?key=«abc»": refused`); MaskText(reason) != want {
		t.Errorf("got %s", MaskText(reason))
	}
	labels := map[string]string{"api_token": "a b", "repo": "https://u:pw@x", "task": "review"}
	if got := MaskLabels(labels); got["api_token"] != masked || got["repo"] != "https://u:***@x" || got["task"] != "review" || labels["api_token"] != "a b" {
		t.Errorf("got %v", got)
	}
}

func FuzzMask(f *testing.F) {
	for _, marked := range slices.Concat(secretLines, ordinaryLines) {
		line, _ := expand(marked)
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		for _, got := range []string{MaskLine(line), MaskPath(line), Mask([]string{line})[0], strings.Join(Mask(strings.Split(line, " ")), " ")} {
			rest := line
			for kept := range strings.SplitSeq(got, "*") {
				var found bool
				if _, rest, found = strings.Cut(rest, kept); !found {
					t.Fatalf("%q became %q, which is not it with parts hidden", line, got)
				}
			}
		}
		if got := MaskLine("run --password hunter2 ;" + line); !strings.HasPrefix(got, "run --password *** ;") {
			t.Fatalf("what followed a secret uncovered it: %q", got)
		}
	})
}

func BenchmarkMask(b *testing.B) {
	argv := strings.Fields("/usr/bin/gcc -O2 -g -Wall -Wextra -DVERSION=1.2 -I/usr/include/glib-2.0 -Iinclude -MMD -c src/parser.c -o build/parser.o")
	b.ReportAllocs()
	for b.Loop() {
		Mask(argv)
	}
}

// BenchmarkMaskHostile has 2 MB arguments that invite a masker to go quadratic.
func BenchmarkMaskHostile(b *testing.B) {
	for _, unit := range []string{
		"a", "a ", `'`, `"'a `, `\`, "a://", "a://a:", "token=", `token="`, "token=$(", "x-token:", "Cookie: ", "--token a ",
		"-----BEGIN ", pemBegin, "sk-", "eyJ.", "a=", "-_", `password '`, `token'''`, "token=${",
		"a://a:b/", "@tcp(", "oracle:thin:", "Bearer ", "<token>", "auth=(", "token%3D", "SG.", "?code=", "echo a ", "a '", "token = a ", "token: ",
	} {
		argv := []string{"sh", "-c", strings.Repeat(unit, 2<<20/len(unit))}
		b.Run(unit, func(b *testing.B) {
			b.SetBytes(int64(len(argv[2])))
			for b.Loop() {
				Mask(argv)
			}
		})
	}
}
