import re
import sys
import tarfile

from tests.package.tools import ROOT, run


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_the_compiler_needs_only_the_c_library_from_outside(prefix, installed):
    libraries = dict(re.findall(r"(\S+) => (.*) \(", run("ldd", installed)))
    outside = {name for name, path in libraries.items() if not path.startswith(str(prefix))}
    assert any(name.startswith("libonnx") for name in libraries)
    assert outside <= {"libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0"}
    assert run(installed, "--version").startswith("onnxc ")


def test_nothing_points_back_to_the_checkout_or_its_environment(prefix):
    for path in prefix.rglob("*"):
        assert path.resolve().is_relative_to(prefix)
        if path.suffix in {".cmake", ".pc", ".h", ".txt"}:
            text = path.read_text()
            assert str(ROOT) not in text and sys.prefix not in text, path


def test_it_carries_the_runtime_s_sources(prefix):
    installed = files_under(prefix / "share/onnxc/runtime_support")
    assert installed == files_under(ROOT / "runtime_support")
    assert (prefix / "include/hwy/highway.h").is_file()


# Words that the text of each licence holds.
LICENCE_WORDS = {
    "Apache-2.0": "Version 2.0, January 2004",
    "BSD-2-Clause": "Redistributions in binary form",
    "BSD-3-Clause": "Redistributions in binary form",
    "GPL-3.0": "GNU GENERAL PUBLIC LICENSE",
    "MIT": "Permission is hereby granted",
    "Unicode": "Unicode, Inc.",
    "Zlib": "Altered source versions",
}


def test_each_library_has_a_notice_and_each_notice_its_licence(prefix):
    folder = prefix / "share/doc/onnxc"
    notices = (folder / "THIRD_PARTY.md").read_text()
    for library in (prefix / "lib/onnxc").iterdir():
        assert f"`{re.split('[._]', library.name)[0]}`" in notices, library.name
    rows = re.findall(r"^\|.*\| (.*) \|.*\| `(\S+)` \|$", notices, re.M)
    assert {name for _, name in rows} == {path.name for path in (folder / "licenses").iterdir()}
    for licences, name in rows:
        texts = folder / "licenses" / name
        text = "".join((texts / file).read_text() for file in files_under(texts))
        for licence in re.split("; | or ", licences):
            assert LICENCE_WORDS[licence.split()[0]] in text, (name, licence)


def test_the_archive_holds_the_installation(onnxc, prefix, tmp_path):
    run("cpack", "--config", onnxc.prefix / "CPackConfig.cmake", "-B", tmp_path)
    [archive] = tmp_path.glob("onnxc-*.tar.gz")
    with tarfile.open(archive) as members:
        names = {member.name.partition("/")[2] for member in members if not member.isdir()}
    assert names == files_under(prefix)
