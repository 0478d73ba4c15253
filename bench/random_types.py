#!/usr/bin/env python3
"""Copies a GGUF with random weights of another type in each layer's matrices, to time that type with peers.py.

To quantise real weights to IQ2 takes an importance matrix and many minutes, and a kernel's time depends on neither.
"""

import argparse
from pathlib import Path

import gguf
import numpy

# Each of these blocks begins with its scale in half precision, and any bytes may follow.
TYPES = ["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
SCALE = numpy.array([1e-4], numpy.float16).view(numpy.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("type", choices=TYPES)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()

    kind = gguf.GGMLQuantizationType[options.type]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    reader, random = gguf.GGUFReader(options.model), numpy.random.default_rng(1)
    writer = gguf.GGUFWriter(options.out, reader.fields["general.architecture"].contents())
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), field.types[0], field.types[-1])
    for tensor in reader.tensors:
        if not tensor.name.startswith("blk.") or len(tensor.shape) != 2:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
            continue
        columns, rows = map(int, tensor.shape)
        blocks = random.integers(0, 256, (rows, columns // block_values, block_bytes), numpy.uint8)
        blocks[:, :, :2] = SCALE
        writer.add_tensor(tensor.name, blocks.reshape(rows, -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
