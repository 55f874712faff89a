"""Each rewrites an exported graph for one purpose."""
