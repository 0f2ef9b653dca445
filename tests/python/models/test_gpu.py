"""--device cuda, through the program. Most of these need a GPU."""

import pytest

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
CASES = [
    "cat_hmeq",
    "lgb_hmeq",
    "mlp_taiwan",
    "sklearn_german",
    "xgb_german_categories",
    "xgb_taiwan",
]

STUMP = """tree
version=v4
num_class=1
num_tree_per_iteration=1
label_index=0
max_feature_idx=0
objective=regression
feature_names=debt
feature_infos=[0:9]

Tree=0
num_leaves=2
num_cat=0
split_feature=0
threshold=4.5
decision_type=2
left_child=-1
right_child=-2
leaf_value=0.25 0.75
shrinkage=1

end of trees
"""


@pytest.fixture(scope="module")
def stump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stump")
    (folder / "model.txt").write_text(STUMP)
    (folder / "rows.csv").write_text("debt\n1\n8\n")
    return folder / "model.txt", folder / "rows.csv"


def test_with_no_gpu_cuda_says_what_to_do_and_auto_takes_the_cpu(tael, stump):
    assert "use --device cpu" in tael.refusal("score", *stump, "--device", "cuda", env=NO_GPU)
    scores = tael("score", *stump, "--device", "auto", env=NO_GPU).stdout
    assert scores.split() == ["score", "0.25", "0.75"]


@pytest.mark.usefixtures("gpu")
def test_auto_takes_the_gpu_and_inspect_names_its_kernels(tael, stump):
    report = tael("inspect", stump[0], "--device", "auto").stdout
    assert "cuda:0" in report
    assert "whole model: forest" in report


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("case", CASES)
def test_real_models_score_as_on_the_cpu(tael, shared, case):
    folder = shared / "cases" / case
    arguments = [*folder.glob("model.*"), folder / "input.csv", "--id", "id", "--label", "label"]
    tael("verify", *arguments, "--expect", folder / "expected.csv", "--device", "cuda")
    on_cpu = tael("score", *arguments).stdout
    for batch in ([], ["--batch-size", 3]):
        assert tael("score", *arguments, "--device", "cuda", *batch).stdout == on_cpu
