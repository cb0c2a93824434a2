"""Real repositories for tests."""

import subprocess


def git(cwd, *args, check=True):
    done = subprocess.run(["git", *map(str, args)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout.strip()


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit(root, files, message="Change files"):
    write(root, files)
    git(root, "add", "--force", "--", *files)
    git(root, "commit", "--quiet", "--no-verify", "-m", message)
    return git(root, "rev-parse", "HEAD")


def make_repo(root, files, *init_options):
    root.mkdir(parents=True)
    git(root, "init", "--quiet", *init_options)
    commit(root, files, "Start the project")
    return root
