from gatewright.repo.rebase import RebaseResult, rebase, still_conflicted
from gatewright.repo.repository import Repository
from tests.repo.tools import change, statuses
from tests.support.git import commit, git


def test_an_unmoved_target(repo, base):
    candidate = change(repo, base, {"a": "1"})
    assert rebase(repo, base, candidate, base) == RebaseResult(repo.tree(candidate), (), overlap=False)


def test_separate_files_do_not_overlap(repo, base):
    candidate, tip = change(repo, base, {"a": "1"}), change(repo, base, {"b": "2"})
    expected = repo.tree(change(repo, tip, {"a": "1"}))
    assert rebase(repo, base, candidate, tip) == RebaseResult(expected, (), overlap=False)


def test_a_clean_merge_of_one_file_overlaps(repo, base):
    base = change(repo, base, {"a": "1\n2\n3\n4\n"})
    candidate, tip = change(repo, base, {"a": "one\n2\n3\n4\n"}), change(repo, base, {"a": "1\n2\n3\nfour\n"})
    rebased = rebase(repo, base, candidate, tip)
    assert (repo.read(rebased.tree, "a"), rebased.conflicts, rebased.overlap) == (b"one\n2\n3\nfour\n", (), True)


def test_conflicts_are_marked_whatever_the_users_settings(root, repo, base):
    git(root, "config", "--global", "merge.conflictStyle", "diff3")
    candidate, tip = (change(repo, base, {"é b": text}) for text in ("ours\n", "theirs\n"))
    rebased = rebase(repo, base, candidate, tip)
    assert repo.read(rebased.tree, "é b") == b"<<<<<<< target\ntheirs\n=======\nours\n>>>>>>> candidate\n"
    marked = repo.commit(rebased.tree, [tip], "Rebase")
    assert still_conflicted(repo, marked, rebased.conflicts) == ("é b",)
    for resolution in ("Title\n=======\n<<<<<<< HEAD is how a conflict starts\n", None):
        assert still_conflicted(repo, change(repo, marked, {"é b": resolution}), rebased.conflicts) == ()


def test_a_file_that_the_target_deleted_conflicts(repo, base):
    candidate, tip = change(repo, base, {"README.md": "new\n"}), change(repo, base, {"README.md": None})
    assert rebase(repo, base, candidate, tip).conflicts == ("README.md",)


def test_what_a_rewound_target_dropped_does_not_come_back(repo, base):
    dropped = change(repo, base, {"secret": "!"})
    rebased = rebase(repo, dropped, change(repo, dropped, {"a": "1"}), base)
    assert statuses(repo, base, rebased.tree) == {"a": "added"}


def test_the_targets_merge_attributes_apply(repo, base):
    base = change(repo, base, {".gitattributes": "NEWS merge=union\n", "NEWS": ""})
    rebased = rebase(repo, base, change(repo, base, {"NEWS": "a\n"}), change(repo, base, {"NEWS": "b\n"}))
    assert (repo.read(rebased.tree, "NEWS"), rebased.conflicts) == (b"b\na\n", ())


def test_a_shallow_clone_whose_tip_is_cut_off_from_the_base(root, base, tmp_path):
    git(tmp_path, "clone", "--depth=1", root.as_uri(), "shallow")
    repo = Repository.discover(tmp_path / "shallow")
    tip = commit(root, {"b": "2"})
    git(repo.root, "fetch", "--depth=1")
    assert statuses(repo, tip, rebase(repo, base, change(repo, base, {"a": "1"}), tip).tree) == {"a": "added"}
