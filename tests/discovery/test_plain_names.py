"""A module beside a block, under the name that a script or a pickle has for it."""

from tests.discovery.harness import block, failures, find, in_worker, names, value_of, write


def model(factor):
    return f"class Scaler:\n    factor = {factor}\n"


def unpickles(name, module="features", before=""):
    """A block that loads what `pickle.dumps(module.Scaler())` gave in a script."""
    pickled = f"c{module}\nScaler\n)R.".encode()
    before = f"import pickle\n{before}\nMODEL = pickle.loads({pickled!r})\n"
    return block(name, before=before, value="MODEL.factor")


def test_a_pickle_gets_the_class_that_the_block_imported(tmp_path):
    check = "assert type(MODEL) is features.Scaler\n"
    case = unpickles("Case", before="from . import features") + check
    write(tmp_path, {"case.py": case, "features.py": model(3)})
    catalogs = [find(tmp_path), find(tmp_path / "case.py")]
    write(tmp_path, {"features.py": model(4)})
    assert [value_of(catalog, "Case") for catalog in catalogs] == [3, 3]


def test_a_single_file_need_not_import_what_its_pickle_names(tmp_path):
    write(tmp_path, {"case.py": unpickles("Case"), "features.py": model(3)})
    assert value_of(find(tmp_path / "case.py"), "Case") == 3


def test_code_that_a_script_shares_imports_itself_by_plain_names(tmp_path):
    files = {
        "case.py": unpickles("Case", "ml.features", "import ml.features, one")
        + "from .ml import features\nassert features is ml.features and one.two.one is one\n",
        "ml/__init__.py": "",
        "ml/features.py": "from ml.numbers import THREE\n" + model("THREE"),
        "ml/numbers.py": "THREE = 3",
        "one.py": "import two",
        "two.py": "import one",
    }
    catalog = find(write(tmp_path, files) / "case.py")
    write(tmp_path, {"ml/numbers.py": "THREE = 4"})
    assert (catalog.failures, value_of(catalog, "Case")) == ([], 3)


def test_nothing_installed_is_hidden_and_no_missing_library_is_replaced(tmp_path):
    library = "try:\n    import extra\nexcept ImportError:\n    extra = None\n"
    site = write(tmp_path / "site", {"library.py": library})
    before = f"import sys; sys.path.append({str(site)!r})\nimport colorsys, jmespath, library\n"
    value = "[hasattr(colorsys, 'MINE'), hasattr(jmespath, 'MINE'), library.extra]"
    files = {f"{name}.py": "MINE = 1" for name in ("colorsys", "jmespath", "extra", "far/away")}
    files["case.py"] = block("Case", before=before, value=value)
    files["vendor/send.py"] = block("Send", before="import os, vendor\n")
    files["stranger.py"] = "import away"
    catalog = find(write(tmp_path / "blocks", files))
    assert value_of(catalog, "Case") == [False, False, None]
    assert "package that provides 'vendor'" in failures(catalog)["send.py"].message
    assert "package that provides 'away'" in failures(catalog)["stranger.py"].message


def test_each_folder_gets_its_own_helper(tmp_path):
    files = {"a/case.py": unpickles("A"), "b/deep/case.py": unpickles("B")}
    files["b/star.py"] = block("Star", before="from features import *\n", value="Scaler.factor")
    catalog = find(write(tmp_path, files | {"a/features.py": model(1), "b/features.py": model(2)}))
    code = r"""
        import pickle
        result = [run("B"), run("A"), run("Star")]
        try:
            pickle.loads(b"cfeatures\nScaler\n)R.")
        except Exception as error:
            result.append(str(error))
    """
    *values, message = in_worker(catalog, code)
    assert values == [2, 1, 2]
    assert "could be backend.blocks.a.features or backend.blocks.b.features" in message


def test_two_single_files_never_share_a_helper_by_accident(tmp_path):
    files = {"a/x.py": unpickles("A"), "b/y.py": unpickles("B")}
    write(tmp_path, files | {"a/features.py": model(1), "b/features.py": model(2)})
    catalog = find(tmp_path / "a/x.py", tmp_path / "b/y.py")
    assert names(catalog) == []
    assert "give their common parent folder" in failures(catalog)["y.py"].message
