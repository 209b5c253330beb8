"""The hosts of well-known keys, by the variable's name or by how the key begins."""

import re
from typing import NamedTuple


class _Service(NamedTuple):
    names: str
    prefixes: str
    hosts: str


_SERVICES = (
    _Service(
        "(GH|GITHUB)_(\\w+_)?(TOKEN|PAT)", "gh[pousr]_|github_pat_", "api.github.com github.com uploads.github.com"
    ),
    _Service("(GITLAB|GLAB)_(\\w+_)?TOKEN", "glpat-", "gitlab.com"),
    _Service("NPM_TOKEN|NODE_AUTH_TOKEN", "npm_", "registry.npmjs.org"),
    _Service("PYPI_(API_)?TOKEN|UV_PUBLISH_TOKEN", "pypi-", "upload.pypi.org"),
    _Service("CARGO_REGISTRY_TOKEN", "", "crates.io"),
    _Service("ANTHROPIC_(API_KEY|AUTH_TOKEN)", "sk-ant-", "api.anthropic.com"),
    _Service("OPENROUTER_API_KEY", "sk-or-", "openrouter.ai"),
    _Service("OPENAI_API_KEY", "sk-(proj|svcacct)-", "api.openai.com"),
    _Service("(GEMINI|GOOGLE_GENERATIVE_AI)_API_KEY", "", "generativelanguage.googleapis.com"),
    _Service("MISTRAL_API_KEY", "", "api.mistral.ai"),
    _Service("GROQ_API_KEY", "gsk_", "api.groq.com"),
    _Service("XAI_API_KEY", "xai-", "api.x.ai"),
    _Service("DEEPSEEK_API_KEY", "", "api.deepseek.com"),
    _Service("CO(HERE)?_API_KEY", "", "api.cohere.com api.cohere.ai"),
    _Service("TOGETHER_API_KEY", "", "api.together.xyz api.together.ai"),
    _Service("REPLICATE_API_TOKEN", "", "api.replicate.com"),
    _Service("HF_TOKEN|HUGGING_?FACE_\\w*TOKEN", "hf_", "huggingface.co router.huggingface.co"),
    _Service(
        "STRIPE_(SECRET|API|SECRET_API)_KEY|STRIPE_(KEY|SECRET)",
        "[sr]k_(live|test)_",
        "api.stripe.com files.stripe.com",
    ),
    _Service("SLACK_(\\w+_)?TOKEN", "xox[a-z]-|xapp-", "slack.com"),
    _Service("SENDGRID_API_KEY", "SG\\.", "api.sendgrid.com"),
    _Service("RESEND_API_KEY", "", "api.resend.com"),
    _Service("TWILIO_AUTH_TOKEN", "", "api.twilio.com"),
    _Service("LINEAR_API_KEY", "lin_api_", "api.linear.app"),
    _Service("NOTION_(API_KEY|TOKEN)", "", "api.notion.com"),
    _Service("SENTRY_AUTH_TOKEN", "sntry[su]_", "sentry.io"),
    _Service("VERCEL_TOKEN", "", "api.vercel.com"),
    _Service("NETLIFY_AUTH_TOKEN", "", "api.netlify.com"),
    _Service("(CLOUDFLARE|CF)_API_TOKEN", "", "api.cloudflare.com"),
    _Service("DIGITALOCEAN_(ACCESS_)?TOKEN", "dop_v1_", "api.digitalocean.com"),
    _Service("HEROKU_API_KEY", "", "api.heroku.com"),
)
_SELF_HOSTED = re.compile("ENTERPRISE|WEBHOOK")
_COMPANIES = {host.split(".")[-2].upper() for it in _SERVICES for host in it.hosts.split()}.union(
    "GH HF AWS AZURE GOOGLE GEMINI FACEBOOK DISCORD SHOPIFY PAYPAL AUTH0 OKTA CLERK".split()
)


def names_a_hosted_service(name: str) -> bool:
    """Its keys work on the internet, whatever address a project has set beside them."""
    return not _COMPANIES.isdisjoint(name.upper().split("_")) or any(re.fullmatch(it.names, name) for it in _SERVICES)


def well_known_hosts(name: str, value: str) -> tuple[str, ...]:
    """The name decides first, since many services have keys that begin as Stripe's do."""
    if _SELF_HOSTED.search(name):
        return ()
    by_name = (it for it in _SERVICES if re.fullmatch(it.names, name))
    is_ambiguous = value.startswith(("sk_", "rk_")) and "STRIPE" not in name
    by_prefix = (it for it in _SERVICES if it.prefixes and re.match(it.prefixes, value) and not is_ambiguous)
    service = next(by_name, None) or next(by_prefix, None)
    return tuple(service.hosts.split()) if service else ()
