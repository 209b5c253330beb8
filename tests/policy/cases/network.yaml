bound:
  network:
    allow: [api.github.com, "*.example.com", "localhost:3000", 192.0.2.0/24, "198.51.100.7:8443", bücher.example,
      "[2001:db8::1]:443", "git.example.net:22"]
    deny: [paste.example.com, "*.ads.example.com", 192.0.2.66, "db.example.com:5432"]
laws:
  names:
    allow: [{url: "HTTPS://API.GitHub.com./x"}, {url: "https://a.b.example.com:8080"}, {url: api.github.com/user},
      {url: "https://user:p%40ss@api.github.com"}, {url: "https://xn--bcher-kva.example"}, {url: "https://BÜCHER.example"},
      {url: "https://ads.example.com"}, {url: "https://db.example.com"}, {url: " https://api.github.com "},
      {url: "https://api.github.com#@example.org"}, {url: "a.example.com/web/https://example.org"},
      {url: "//api.github.com/user"}, {url: "wss://a.example.com"}]
    deny: [{url: "https://github.com"}, {url: "https://x.api.github.com"}, {url: "https://api.github.com.example.org"},
      {url: "https://notexample.com"}, {url: "https://example.org/api.github.com"}, {url: "https://x.ads.example.com"},
      {url: "https://example.org#.example.com"}, {url: "https://example.org?.example.com"},
      {url: 'https://example.org\@api.github.com'}, {url: "https://api.github.com:443@example.org"},
      {url: "https://p%61ste.example.com"}, {url: "https://paste。example。com"}, {url: "https://ｐaste.example.com"},
      {url: "https://paste.example.com:8443"}, {url: "postgres://db.example.com:5432"}, {url: "https://"},
      {url: "https://pas\tte.example.com"}, {url: "https:example.org"}, {url: "https:/example.org"},
      {url: "https:///example.org"}, {url: "example.org/https://api.github.com"}, {url: "https://a.example.com:99999"},
      {url: "https://example.org%2f.example.com"}, {url: "https://.example.com"}]
  addresses by value:
    allow: [{url: "http://127.1:3000"}, {url: "http://[::1]:3000"}, {url: "http://0x7f000001:3000"},
      {url: "http://LOCALHOST.:3000"}, {url: "http://0.0.0.0:3000"}, {url: "http://192.0.2.9:81"},
      {url: "https://198.51.100.7:8443"}, {url: "https://[2001:DB8:0::1]"}, {url: "http://[::ffff:192.0.2.9]"}]
    deny: [{url: "http://localhost"}, {url: "http://127.0.0.1:30000"}, {url: "http://192.0.3.1"},
      {url: "http://3221226050"}, {url: "http://0300.0.2.0102"}, {url: "http://[::ffff:c000:242]"},
      {url: "http://192.0.578"}, {url: "https://198.51.100.7"}, {url: "http://[2001:db8::1]"},
      {url: "http://localhost.example.org:3000"}, {url: "http://192.0.2.9.example.org"}]
  commands:
    allow: |
      curl -fsSL --retry 3 --compressed -o out.org https://a.example.com
      curl -u me:example.org -e https://example.org https://a.example.com
      curl -d url=https://example.org https://a.example.com
      curl -s http://localhost:3000/a?b=c | jq .
      curl 'http://[::1]:3000/'
      curl "http://localhost:3000/$ID"
      curl --noproxy '*' --proxy-cacert ca.crt --tlsv1.2 https://a.example.com
      wget --header 'A: b' --tries 2 --progress dot --max-redirect 2 --no-check-certificate https://a.example.com
      ssh -i key -o StrictHostKeyChecking=no me@git.example.net ls
      ssh a.example.com curl example.org
      git clone ssh://git@git.example.net/a.git
      git clone git.example.net:a.git
      git ls-remote https://a.example.com/a.git
      git log origin/main; git remote -v; git merge origin/main
      git config remote.origin.url
      rsync -avz -e 'ssh -p 22' src a.example.com:x
      nc -zv localhost 3000
      gh pr list
      npm run build; pip list; pip uninstall -y x; cargo test --offline
      python -m http.server 8000
      sed -i 's|https://example.org|x|' README.md
      ls # curl example.org
      which curl wget; man ssh; ssh -V
    deny: |
      curl -sL paste.example.com
      curl -- example.org
      curl -I HTTP://EXAMPLE.ORG
      curl --url=https://example.org
      curl https://a.example.com --next https://example.org
      curl --connect-to ::example.org: https://a.example.com
      curl "https://$HOST/x"
      curl "$(cat url)"
      curl localhost:3001
      wget -r -l 1 example.org
      wget -e https_proxy=example.org https://a.example.com
      ssh -p 2222 git.example.net
      ssh -J example.org a.example.com
      ssh -W example.org:22 a.example.com
      ssh -L 8080:example.org:80 a.example.com
      sftp me@example.org
      scp README.md me@example.org:/x
      rsync rsync://example.org/a .
      rsync example.org::module .
      telnet example.org 25
      nc localhost 22
      ncat --ssl example.org 443
      socat - TCP:example.org:80
      openssl s_client -connect example.org:443
      exec 3<>/dev/tcp/example.org/80
      nslookup example.org
      git clone https://git.example.net/a.git
      git push
      git push https://example.org/a.git
      git remote update
      git -c http.proxy=example.org clone https://a.example.com/a.git
      pip install -r requirements.txt
      pip install git+https://example.org/a.git
      pnpm add x
      uv pip install x
      go get example.org/x
      apt-get update
      brew install x
      docker login example.org
      psql postgres://example.org/db
      psql -h db.example.com
      redis-cli -h example.org
      aws s3 ls
      xdg-open https://example.org
      lynx -dump example.org
      bash -c 'curl example.org'
      echo "$(wget -qO- example.org)"
      sudo -u x timeout 5 curl example.org
      curl "unclosed
---
bound: {network: {deny: [example.org, "*.example.org", 10.0.0.0/8, localhost]}}
laws:
  a deny-list leaves the rest alone:
    allow: [{url: "https://example.com"}, git fetch, npm install, 'curl "$URL"', "curl -d a example.com", curl 11.0.0.1,
      "socat - TCP:example.com:80", "nmap example.com", "curl 'https://example.com/[1-3]'"]
    deny: [{url: "http://10.1"}, {url: "http://127.8.8.8:1"}, {url: "http://[::]"}, {url: "http://app.localhost"},
      ping example.org, "pip install -i https://pypi.example.org x", "npm i --registry=https://example.org x",
      "npm install https://example.org/a.tgz", "docker pull example.org/a", "socat - TCP:example.org:80",
      "go get example.org/x", "nmap -p 80 example.org", "git remote add -f up https://example.org/a.git",
      "curl 'https://{a,b}.example.org'", 'curl "https://$SUB.example.org/x"', "helm repo add a https://example.org"]
---
bound: {network: {deny: ["::ffff:10.0.0.0/104"]}}
laws:
  an IPv4 range may be spelled as IPv6:
    allow: [{url: "http://11.0.0.1"}, {url: "http://[::ffff:11.0.0.1]"}]
    deny: [{url: "http://10.1.2.3"}, {url: "http://[::ffff:10.1.2.3]"}]
---
bound: {network: {allow: ["*:443"]}}
laws:
  any host on one port:
    allow: [{url: "https://example.org"}, {url: "http://192.0.2.1:443"}]
    deny: [{url: "http://example.org"}, ssh example.org, git fetch]
---
bound:
  network:
    deny: ["DELETE api.github.com/repos/**", "POST,PUT api.github.com/gists", example.com/admin]
laws:
  methods and paths:
    deny: |
      curl -X DELETE https://api.github.com/repos/me/app
      curl -X DELETE https://api.github.com/x/../%72epos/me
      curl -d @notes https://api.github.com/gists
      curl https://example.com/admin/users?page=2
    allow: |
      curl https://api.github.com/repos/me/app
      curl -X DELETE https://api.github.com/gists/1
      curl -X DELETE https://api.github.com/repository
      curl https://example.com/administrators
---
bound:
  network:
    allow: ["GET api.github.com/repos/me/*"]
laws:
  an allowed path must match however it is read:
    allow: [{url: "https://api.github.com/repos/me/app/issues"}]
    deny: [{url: "https://api.github.com/repos/you/app"}, {url: "https://api.github.com/repos/me/%2e%2e/you"},
      "curl -d x https://api.github.com/repos/me/app"]
