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
	`run --requirepass «a» --authkey «a» --otp «123456» --license-key «a» --encryption-key=«a» --pw «a» --crypt-password2 «a»`,
	`env DB_PWD=«a» GH_PAT=«a» JWT=«a» DBPASS=«a» GOOGLE_CREDENTIALS=«a» SECRET_KEY_2=«a» API_TOKEN_PROD=«a» TLS_KEY_B64=«a» make`,
	`echo 'machine h login u password «pw»' 'aws_secret_access_key = «abc»' 'token: «abc»'`,
	`python3 -c 'get(u, auth=("a", "«pw»"))'`,
	`ruby -e 'x(:password => "«pw»")'`,
	`echo «SG.` + random36 + `.` + random36 + `» «ya29.` + random36 + `» «hvs.` + random36 + `» «GOCSPX-` + random36 + `»`,
	`echo «ghp_` + random36 + `» «sk-ant-api03-` + random36 + `» «AKIA` + `ABCDEFGHIJKLMNOP»`,
	`echo «eyJ` + random36 + `.eyJzdWIi.c2ln-_»`,
	`echo '` + pemBegin + "«\nb3BlbnNz\naC1rZXk=\n»-----END OPENSSH PRIVATE KEY-----'",
	`curl -d '{"routing_key":"«0123456789abcdef0123456789abcdef»"}' x`,
	`curl -d '{"key":"«9f8A7b6C5d4E3f2A1b0C9d8E»"}' x`,
	`curl -d '{"name":"DB_PASSWORD","value":"«hunter2»"}' x`,
	`curl -d '{"passcode":"«123456»"}' x`,
	`curl -d '{"dbPass":"«hunter2»","adminPwd":"«hunter2»"}' x`,
	`curl https://mainnet.infura.io/v3/«0123456789abcdef0123456789abcdef»`,
	`az sql server create -u admin -p «hunter2»`,
	`aws cloudformation deploy --parameters ParameterKey=DBPassword,ParameterValue=«hunter2»`,
	`kubeadm join h --token «hunter2» --certificate-key «0123456789abcdef0123456789abcdef»`,
	`ansible-vault encrypt_string «hunter2» --name a`,
	`pulumi config set --secret dbPassword «hunter2»`,
	`fly secrets set DATABASE=«hunter2»`,
	`netlify env:set API_TOKEN «hunter2»`,
	`dotnet user-secrets set Db:Password «hunter2»`,
	`vault kv put secret/db value=«hunter2»`,
	`redis-cli CONFIG SET requirepass «hunter2»`,
	`mongosh --eval 'db.auth("a","«hunter2»")'`,
	`mysql -e "UPDATE user SET x=PASSWORD('«hunter2»')"`,
	`mysql -e 'CREATE USER a IDENTIFIED BY "«hunter2»"'`,
	`sqlplus -c 'CREATE USER a IDENTIFIED BY «hunter2»;'`,
	`mysqlsh -u a -p«hunter2»`,
	`influx query -t «Ab3dE5fG7hI9jK1lM3nO5pQ7rS9tU1vW==» q`,
	`etcdctl --user root:«hunter2» get a`,
	`crane auth login r -u a -p «hunter2»`,
	`cf auth alice «hunter2»`,
	`mc alias set m http://h admin «hunter2»`,
	`rclone config create a sftp pass «hunter2»`,
	`wpa_passphrase net «hunter2»`,
	`nmcli con modify a wifi-sec.psk «hunter2»`,
	`snmpwalk -v3 -u a -A «hunter2» -X «hunter2» h`,
	`pdftk a input_pw «hunter2» output b`,
	`sonar-scanner -Dsonar.login=«0123456789abcdef0123456789abcdef01234567»`,
	`snyk auth «3f2a9c1e-7b64-4d0a-9c55-0e8d1b2a6f47»`,
	`wandb login «0123456789abcdef0123456789abcdef01234567»`,
	`poetry config http-basic.r alice «hunter2»`,
	`composer config github-oauth.github.com «hunter2»`,
	`yarn config set npmAuthToken «hunter2»`,
	`cast wallet --mnemonic '«test test junk»'`,
	`env GITHUB_TOKEN_READONLY=«hunter2» make`,
	`env BW_SESSION=«Ab3dE5fG7hI9jK1lM3nO5pQ7==» make`,
	`env PASS=«hunter2» make`,
	`tmux setenv -g API_TOKEN «hunter2»`,
	`python -c 'u.set_password("«hunter2»")'`,
	`python -c 'os.environ.setdefault("API_TOKEN", "«hunter2»")'`,
	`echo «sb_secret_` + random36 + `»`,
	`jq --arg token «s3cret» . a`,
	`consul agent -encrypt «Zk8Qw2Lr9Tx4Bn7Vc1Md5Hs3=»`,
	`python -c 'Client(key="«Zk8Qw2Lr9Tx4Bn7Vc1Md5Hs3»")'`,
	`python -c 'HTTPBasicAuth("a", "«s3cret»")'`,
	`aws ecs run-task --overrides name=DB_PASSWORD,value=«s3cret»`,
}

var ordinaryLines = []string{
	`gcc -O2 -DKEY=1 -pthread -o a.o -c a.c`,
	`mkdir -p a/b`,
	`grep -e "set_password(" -e "IDENTIFIED BY " -e "login(" a,b "c"`,
	`grep "set_password(" src`,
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
	`git diff 0123456789abcdef0123456789abcdef01234567 -- auth`,
	`git branch fix-login 0123456789abcdef0123456789abcdef01234567`,
	`git commit --author 0123456789abcdef0123456789abcdef01234567`,
	`git commit -m 'Fix the bug identified by the linter, and login with password first'`,
	`gpg --recv-keys 0123456789ABCDEF0123456789ABCDEF01234567 --default-key=0123456789ABCDEF0123456789ABCDEF01234567`,
	`claude --session-id 3f2a9c1e-7b64-4d0a-9c55-0e8d1b2a6f47 --resume 3f2a9c1e-7b64-4d0a-9c55-0e8d1b2a6f47`,
	`aws kms encrypt --key-id 3f2a9c1e-7b64-4d0a-9c55-0e8d1b2a6f47 --key uploads/2027/January/SummaryReport`,
	`curl -H 'Idempotency-Key: 3f2a9c1e-7b64-4d0a-9c55-0e8d1b2a6f47' --key /etc/ssl/private/aB3dE5fG7hI9jK1lM3nO x`,
	`curl -d '{"key":"MyServiceAccountName2024","keys":["password","token"],"name":"password","type":"text"}' x`,
	`run --cache-key 0123456789abcdef0123456789abcdef --public-key=aB3dE5fG7hI9jK1lM3nO5pQ7 --keyfile aB3dE5fG7hI9jK1lM3nO5pQ7.pem`,
	`pytest -k login -p no:cacheprovider`,
	`cargo test -p login -p core`,
	`journalctl -u nginx -p err`,
	`sudo -u db mkdir -p dir`,
	`docker run --name mysql1 -p 3306:3306 mysql:8`,
	`docker run --name mysql1 -p3306:3306 mysql:8`,
	`docker compose up server -p shop`,
	`env GIT_ASKPASS=/bin/true BYPASS=1 SUDO_ASKPASS=a useOAuth=1 firstPass=1 make`,
	`python -c 'keyring.get_password("svc", "a"); os.getenv("API_TOKEN"); login(user, pw); print("PASSWORD", x)'`,
	`gh secret set API_TOKEN -R a/b`,
	`kubectl create secret generic s --from-file=a=b.txt`,
	`vault kv put secret/a cert=@a.pem`,
	`gcloud secrets create db --labels team=a`,
	`echo dapiClientGeneratorFactoryImpl`,
	`git config --get github.token`,
	`grep -r config API_TOKEN.md src`,
	`cat /etc/passwd --stdin`,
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
		`echo 'package token' > src/token.go`,
		`echo done > log/auth.log`,
		`set -e; grep API_TOKEN file`,
		`echo «pw» | wrangler secret put A; echo «pw» | kinit alice; echo «pw» | passwd --stdin a; echo «pw» > ~/.vault-token`,
		"env:\n- name: DB_PASSWORD\n  value: «pw»\n- name: PORT\n  value: 80",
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
		"key=a/", "a/", "TOKEN,", `("TOKEN",`, "login(", "password(", "IDENTIFIED BY ", "a\n", "echo a >token ", "--key ",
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
