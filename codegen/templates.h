#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace onnxc::codegen {

using Field = std::pair<std::string_view, std::string_view>;

// The text of templates/<name>.in with each @KEY@ replaced. The values are not searched for keys.
// A key that is alone on its line stands for whole lines, or for none when its value is empty.
std::string fill_template(std::string_view name, std::initializer_list<Field> fields);

}  // namespace onnxc::codegen
