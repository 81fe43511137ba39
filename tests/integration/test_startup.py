"""The modules that treecore loads in a new interpreter."""

import subprocess
import sys


def list_loaded_packages(code):
    script = f"""
import sys
import numpy
before = set(sys.modules)
{code}
loaded = [name for name in set(sys.modules) - before if hasattr(sys.modules[name], "__file__")]
print(*{{name.partition(".")[0] for name in loaded}} - sys.stdlib_module_names - {{"numpy"}})
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return set(run.stdout.split())


def test_import_loads_no_third_party_package_but_numpy():
    assert list_loaded_packages("import treecore") == {"treecore"}


def test_import_does_not_load_the_exporters_or_shap():
    code = "import sys, treecore; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"treecore._export", "treecore._shap"} & set(modules) == set()


def test_fitting_arrays_loads_no_third_party_package():
    code = """
import treecore
X, y = numpy.arange(20.0)[:, None], numpy.arange(20) // 10
for model in treecore.RegressionTree(), treecore.ClassificationTree(), treecore.Stump():
    assert not hasattr(model, "n_features_in_")
    assert model.fit(X, y).score(X, y) == 1
"""
    assert list_loaded_packages(code) == {"treecore"}
