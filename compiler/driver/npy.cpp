#include "compiler/driver/npy.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <cstring>

#include "compiler/driver/data.h"
#include "compiler/support/error.h"

namespace onnxc::driver {
namespace {

using llvm::StringRef;

constexpr StringRef kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

struct NumberCode {
  StringRef code;
  ir::Type type;
};

constexpr NumberCode kNumberCodes[] = {
    {"f2", ir::kFloat16}, {"f4", ir::kFloat32}, {"f8", ir::kFloat64}, {"b1", ir::kBool},
    {"i1", ir::kInt8},    {"i2", ir::kInt16},   {"i4", ir::kInt32},   {"i8", ir::kInt64},
    {"u1", ir::kUInt8},   {"u2", ir::kUInt16},  {"u4", ir::kUInt32},  {"u8", ir::kUInt64},
};

struct Header {
  ir::Type type = ir::kString;
  int64_t item_size = 0;
  int64_t word_size = 1;  // the unit of byte order
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

// The text after `key` in the header's Python dictionary.
StringRef value_of(StringRef dictionary, StringRef key) {
  const StringRef rest = dictionary.split(key).second;
  if (rest.empty()) refuse("its .npy header lacks '{}'", key.str());
  return rest.split(':').second.ltrim();
}

void parse_type(StringRef description, Header& header) {
  header.big_endian = description.starts_with(">");
  const StringRef code = description.ltrim("<>|=");
  const NumberCode* number = std::ranges::find(kNumberCodes, code, &NumberCode::code);
  uint32_t length = 0;
  if (number != std::end(kNumberCodes)) {
    header.type = number->type;
    header.item_size = header.word_size = size_of(number->type);
  } else if (code.find_first_of("SU") == 0 && !code.drop_front().getAsInteger(10, length) &&
             length > 0) {
    header.word_size = code[0] == 'U' ? 4 : 1;
    header.item_size = length * header.word_size;
  } else {
    refuse("NumPy type '{}' is not supported", description.str());
  }
}

Header parse_header(StringRef dictionary) {
  Header header;
  parse_type(value_of(dictionary, "descr").substr(1).take_until([](char letter) {
    return letter == '\'' || letter == '"';
  }),
             header);
  header.fortran_order = value_of(dictionary, "fortran_order").starts_with("True");
  for (StringRef word : llvm::split(value_of(dictionary, "shape").split(')').first, ',')) {
    word = word.trim("( ");
    if (word.empty()) continue;
    int64_t extent = 0;
    if (word.getAsInteger(10, extent) || extent < 0) refuse("'{}' is not a size", word.str());
    header.shape.push_back(extent);
  }
  return header;
}

std::string in_c_order(StringRef data, const Header& header) {
  std::string ordered(data.size(), '\0');
  const int64_t count = data.size() / header.item_size;
  for (int64_t source = 0; source < count; ++source) {
    int64_t target = 0, rest = source;
    for (int64_t extent : header.shape) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&ordered[target * header.item_size], data.data() + source * header.item_size,
                header.item_size);
  }
  return ordered;
}

std::string decode_string(StringRef item, const Header& header) {
  std::string decoded = item.str();
  if (header.word_size > 1) {
    decoded.clear();
    if (!llvm::convertUTF32ToUTF8String(llvm::ArrayRef(item.data(), item.size()), decoded)) {
      refuse("it holds a string that is not valid Unicode");
    }
  }
  return StringRef(decoded).rtrim('\0').str();
}

ir::Constant decode(StringRef stored, const Header& header) {
  std::string data = header.fortran_order ? in_c_order(stored, header) : stored.str();
  if (header.big_endian) {
    for (auto word = data.begin(); word != data.end(); word += header.word_size) {
      std::reverse(word, word + header.word_size);
    }
  }
  if (header.type == ir::kBool) std::ranges::replace_if(data, std::identity(), 1);
  if (header.type != ir::kString) {
    return ir::Constant::copy_of(header.type, header.shape, data.data());
  }
  std::vector<std::string> strings;
  for (size_t offset = 0; offset < data.size(); offset += header.item_size) {
    strings.push_back(decode_string(StringRef(data).substr(offset, header.item_size), header));
  }
  return ir::Constant::of_strings(header.shape, std::move(strings));
}

struct Encoded {
  std::string code;
  std::string data;
};

template <class T>
Encoded widen(const ir::Constant& tensor, const char* code) {
  std::vector<T> elements(tensor.count());
  for (size_t k = 0; k < elements.size(); ++k) elements[k] = static_cast<T>(number_at(tensor, k));
  return {code, {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)}};
}

// As UTF-8 bytes, since ONNX's strings need not be valid Unicode.
Encoded encode_strings(const ir::Constant& tensor) {
  int64_t length = 1;
  for (String string : tensor.elements<String>()) length = std::max(length, string.size);
  Encoded encoded{text("S{}", length), ""};
  for (String string : tensor.elements<String>()) {
    encoded.data.append(string.data, string.size).append(length - string.size, '\0');
  }
  return encoded;
}

Encoded encode(const ir::Constant& tensor) {
  const NumberCode* number = std::ranges::find(kNumberCodes, tensor.type, &NumberCode::type);
  if (number != std::end(kNumberCodes)) {
    const auto* bytes = static_cast<const char*>(tensor.storage.get());
    return {number->code.str(), std::string(bytes, bytes + tensor.bytes())};
  }
  if (tensor.type == ir::kString) return encode_strings(tensor);
  if (ir::is_float(tensor.type)) return widen<float>(tensor, "f4");
  return widen<int8_t>(tensor, ir::is_signed_integer(tensor.type) ? "i1" : "u1");
}

}  // namespace

ir::Constant parse_npy(std::string_view contents) {
  StringRef rest = contents;
  if (!rest.consume_front(kMagic) || rest.size() < 6) refuse("it is not a .npy file");
  const bool first_version = rest[0] == 1;
  const size_t header_size = first_version ? llvm::support::endian::read16le(rest.data() + 2)
                                           : llvm::support::endian::read32le(rest.data() + 2);
  rest = rest.drop_front(first_version ? 4 : 6);
  if (rest.size() < header_size) refuse("its .npy header is cut short");
  const Header header = parse_header(rest.take_front(header_size));
  rest = rest.drop_front(header_size);

  uint64_t needed = header.item_size;
  for (int64_t extent : header.shape) needed = llvm::SaturatingMultiply<uint64_t>(needed, extent);
  if (needed != rest.size()) {
    refuse("its shape needs {} bytes of data, but it holds {}", needed, rest.size());
  }
  return decode(rest, header);
}

std::string to_npy(const ir::Constant& tensor) {
  const Encoded encoded = encode(tensor);
  std::string extents;
  for (int64_t extent : tensor.shape) extents += text("{},", extent);
  std::string header =
      text("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", encoded.code, extents);
  char version_and_size[4] = {1, 0};
  const size_t prefix = kMagic.size() + sizeof version_and_size;
  header.resize(llvm::alignTo(prefix + header.size() + 1, kHeaderAlignment) - prefix, ' ');
  header.back() = '\n';
  llvm::support::endian::write16le(version_and_size + 2, header.size());
  return kMagic.str().append(version_and_size, sizeof version_and_size) + header + encoded.data;
}

}  // namespace onnxc::driver
