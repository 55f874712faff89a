"""One evaluator, for training and for bundles alike. Nothing here imports torch.

Whatever answers `queries` with scores or with lists can be judged: a model in training, a bundle,
or one of the `baselines`. `predictions` measures scores, and `lists` measures lists.
"""
