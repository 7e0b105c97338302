"""What well-known secrets look like. These patterns mean the same to Python's `re` and to RE2."""

# Each pattern starts with a literal letter, so that `re` can skip all other characters.
TOKEN = "|".join(
    [
        r"Bearer [\w.~+/=-]{8,}",
        r"dg[kti]_\w+",  # Dragoman
        r"sk[-_][\w-]{12,}",  # OpenAI, Stripe and others
        r"rk[-_][\w-]{12,}",
        r"eyJ[\w-]{8,}[\w.-]*",  # JWT
        r"gh[pousr]_\w{12,}",  # GitHub
        r"github_pat_\w{12,}",
        r"glpat-[\w-]{12,}",  # GitLab
        r"xox[a-z]-[\w-]+",  # Slack
        r"whsec_[\w+/=]{12,}",  # Stripe's and standard webhooks
        r"AKIA[0-9A-Z]{8,}",  # AWS
        r"AIza[\w-]{12,}",  # Google
    ]
)
PRIVATE_KEY_START = r"-----BEGIN [A-Z ]*PRIVATE KEY"
USER_AND_PASSWORD = r"[^/\s:@]*:[^/\s@]+"  # between `://` and `@` in an address
