import json

import numpy as np
import pandas as pd

from gamlsspy.formula import Design, build_frame


def is_special(name):
    return name in ("pb", "pbm", "pvc", "cs", "fp", "bfp", "random", "s", "te", "lo", "ri")


def build(formulas, data, scope=None, **options):
    formulas = {"mu": formulas} if isinstance(formulas, str) else formulas
    return build_frame(formulas, data, scope=scope or {}, is_special=is_special, **options)


def design(formula, data, scope=None, **options):
    return build(formula, data, scope, **options).designs["mu"]


def matrix(formula, data, scope=None, **options):
    return build(formula, data, scope, **options).take_matrices()["mu"].x


def reloaded(original, scope=None):
    return Design.from_dict(json.loads(json.dumps(original.to_dict())), scope or {})


def sample(n=24):
    i = np.arange(1, n + 1)
    columns = {"y": np.sin(7 * i) + 3, "x": i / 2, "z": np.cos(i), "k": i % 4}
    return pd.DataFrame(columns | {"g": np.array(["a", "b", "c"])[i % 3], "h": np.array(["u", "v"])[i // 2 % 2]})
