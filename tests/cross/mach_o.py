"""Reads what the tests need of a 64-bit Mach-O file. The constants are <mach-o/loader.h>'s."""

import struct
from collections import defaultdict

MAGIC = 0xFEEDFACF
ARM64, X86_64 = 0x0100000C, 0x01000007
EXECUTABLE, LIBRARY = 2, 6
NO_UNDEFINED_SYMBOLS, TWO_LEVEL_NAMES = 0x1, 0x80
MACOS = 1

SYMBOL_TABLE, LOAD_LIBRARY, OWN_NAME, SIGNATURE, BUILD_VERSION = 0x2, 0xC, 0xD, 0x1D, 0x32
EXTERNAL_AND_UNDEFINED, EXTERNAL_AND_DEFINED = 0x01, 0x0F


class MachO:
    def __init__(self, path):
        self.content = path.read_bytes()
        self.magic, self.processor, _, self.kind, count, _, self.flags, _ = self.words(0, 8)
        self.commands = defaultdict(list)  # the offsets of each kind
        offset = 32
        for _ in range(count):
            kind, size = self.words(offset, 2)
            self.commands[kind].append(offset)
            offset += size

    def words(self, offset, count):
        return struct.unpack_from(f"<{count}I", self.content, offset)

    def text(self, offset):
        return self.content[offset : self.content.index(b"\0", offset)].decode()

    def names(self, kind):
        return [self.text(offset + self.words(offset, 3)[2]) for offset in self.commands[kind]]

    def oldest_system(self):
        (offset,) = self.commands[BUILD_VERSION]
        _, _, platform, version = self.words(offset, 4)
        return platform, version >> 16, version >> 8 & 0xFF

    def symbols(self, wanted_kind):
        """Map each C name to the number, from 1, of the library that an undefined one is from."""
        (offset,) = self.commands[SYMBOL_TABLE]
        _, _, first, count, strings = self.words(offset, 5)
        entries = struct.iter_unpack("<IBBHQ", self.content[first : first + 16 * count])
        return {
            self.text(strings + name).removeprefix("_"): description >> 8
            for name, kind, _, description, _ in entries
            if kind == wanted_kind
        }

    def exports(self):
        return set(self.symbols(EXTERNAL_AND_DEFINED))

    def imports(self):
        """Map each imported name to its library, or to None if it is left for dyld to look for."""
        libraries = dict(enumerate(self.names(LOAD_LIBRARY), 1))
        numbers = self.symbols(EXTERNAL_AND_UNDEFINED)
        return {name: libraries.get(number) for name, number in numbers.items()}
