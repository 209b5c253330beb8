bound:
  network:
    allow: [api.github.com, "*.example.com", "localhost:3000"]
    denyWrite: true
laws:
  destinations:
    deny: |
      curl https://a.example.com https://example.org
      curl --url example.org
      curl -x proxy.example.org:8080 https://a.example.com
      curl --resolve a.example.com:443:203.0.113.5 https://a.example.com
      curl -K settings https://a.example.com
      curl "https://a.example.com$REST"
      curl 'https://{example.org,a}.example.com'
      https_proxy=http://example.org curl https://a.example.com
      U=example.org; wget -qO- $U
      wget -i list
      http example.org
      git fetch
      git pull origin main
      git clone https://example.org/a.git
      git submodule update --init
      scp example.org:a .
      rsync -a me@example.org:a .
      nc -z example.org 80
      ping -c 1 example.org
      dig +short example.org
      cat < /dev/tcp/example.org/80
      python -m pip install rich
      uv sync
      yarn
      npx -y tool
      cargo install tool
      docker pull alpine
      kubectl get pods
      gh api --hostname example.org user
      psql -h example.org
      ls | xargs curl
    allow: |
      curl -sS -o out.json -A example.org -m 5 --retry 2 https://a.example.com/x
      curl "https://api.github.com/repos/$REPO/pulls"
      curl localhost:3000/health
      for h in a b; do curl "https://$h.example.com"; done
      wget -nv -O - https://a.example.com
      http :3000/health q==1
      git clone --depth 1 -b main https://git.example.com/a.git example.org
      git clone ../other copy
      git fetch git@git.example.com:a.git main
      git remote add up https://example.org/a.git
      git commit -m 'See https://example.org'
      gh pr view https://github.com/a/b/pull/1
      scp -P 2222 files.example.com:a .
      rsync -a src/ /tmp/copy
      pip install --index-url https://pypi.example.com/simple rich
      pip install --no-index ./wheel.whl
      docker pull registry.example.com/app:1
      npm test && npm run build && npx tsc && uv run pytest
      curl --version; npm install --help
      grep -r https://example.org src
  sending:
    deny: |
      curl -d a=1 https://a.example.com
      curl -XPUT https://a.example.com
      wget --post-data a=1 https://a.example.com
      http a.example.com name=x
      git push https://git.example.com/a.git
      ssh a.example.com uptime
      scp README.md a.example.com:
      gh issue create -t x
      gh api repos/a/b/issues -F title=x
      npm publish --registry https://npm.example.com
      docker push registry.example.com/app
    allow: |
      curl -X HEAD https://a.example.com
      curl --get --data-urlencode q=x https://a.example.com
      gh api user
