"""Only a library's signatures are kept by default."""

import pytest
from support import retape, write

HELPER = "import tensorflow as tf\ndef slope(y, x):\n    return tf.gradients(y, x)\n"
USER = (
    "import tensorflow as tf\nfrom {} import slope\n{}\n"
    "def main():\n    x = tf.constant(2.0)\n    y = tf.sin(x)\n    print(slope(y, x))\n"
    "if __name__ == '__main__':\n    main()\n"
)
PARSER = "import argparse\nargparse.ArgumentParser()"


@pytest.mark.parametrize(
    ("root", "package", "module", "command_line", "is_library"),
    [
        ("project", "project/part", "helper", "", False),
        ("project", "project/part", "part.helper", "", True),
        ("tool", "tool", "tool.helper", PARSER, False),
        ("tool", "tool", "tool.helper", "", True),
        ("site-packages/tool", "site-packages/tool", "tool.helper", PARSER, True),
    ],
)
def test_a_package_without_packaging(root, package, module, command_line, is_library, tmp_path):
    files = {"__init__.py": "", "helper.py": HELPER, "run.py": USER.format(module, command_line)}
    write(tmp_path / package, files)
    assert ("RT102" in retape("migrate", tmp_path / root).codes) == is_library
