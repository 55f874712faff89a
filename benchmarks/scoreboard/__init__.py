"""What the default models' bundles score on rows that they never saw, beside baselines.

Only `ctr_infer`'s public names are used, and the figures are worked out here, so that the same
code judges any commit.
"""
