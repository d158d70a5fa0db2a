#include "codegen/source_writer.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "codegen/execute_writer.h"
#include "codegen/identifiers.h"
#include "codegen/port_writer.h"
#include "codegen/templates.h"
#include "codegen/writer.h"
#include "onnxc/version.h"
#include "onnxc/weights_format.h"

namespace onnxc::codegen {
namespace {

constexpr int64_t kMaxInlineBytes = 64 << 10;
// A program's code and data must lie within 2 GB, and the rest of it needs room too.
constexpr int64_t kMaxEmbeddedBytes = int64_t{1536} << 20;

WeightStorage choose_storage(WeightStorage requested, int64_t bytes) {
  if (requested == WeightStorage::kAutomatic) {
    if (bytes <= kMaxInlineBytes) return WeightStorage::kInline;
    return bytes <= kMaxEmbeddedBytes ? WeightStorage::kEmbed : WeightStorage::kExternal;
  }
  if (requested != WeightStorage::kExternal && bytes > kMaxEmbeddedBytes) {
    refuse("{} MB of weights are too many to link, as the limit is {} MB; use --weights external",
           bytes >> 20, kMaxEmbeddedBytes >> 20);
  }
  return requested;
}

void write_inline_weights(Writer& out, const WeightTable& weights) {
  constexpr size_t kBytesPerLine = 24;
  std::string bytes;
  weights.stream([&](std::string_view piece) { bytes += piece; });
  // The size leaves room for the literal's final NUL, and fills the padding with zeros.
  bytes.resize(bytes.find_last_not_of('\0') + 1);
  out.line("alignas(64) const char kWeights[{}] =", weights.bytes() + 1);
  size_t start = 0;
  do {
    const std::string literal = string_literal(bytes.substr(start, kBytesPerLine));
    start += kBytesPerLine;
    out.line("  {}{}", literal, start < bytes.size() ? "" : ";");
  } while (start < bytes.size());
}

std::string includes_of(const Options& options, const ExecuteSource& execute) {
  std::string lines;
  if (options.target == Target::kCpu && options.cpu != "portable") {
    std::string isa = options.cpu;
    std::ranges::transform(isa, isa.begin(), [](unsigned char c) { return std::toupper(c); });
    lines = text("#define ONNXC_ONLY_{}\n", isa);
  }
  std::set<std::string> headers(execute.headers.begin(), execute.headers.end());
  headers.insert("onnxc/definition.h");
  if (options.target == Target::kCuda) headers.insert("onnxc/cuda/context.h");
  if (!options.custom_operators.empty()) headers.insert("onnxc/custom.h");
  for (const std::string& header : headers) lines += text("#include \"{}\"\n", header);
  for (const CustomOperator& custom : options.custom_operators) {
    for (const char* suffix : {"", "_shapes"}) {
      lines += text("void {}{}(const onnxc::CustomCall& call);\n", custom.function, suffix);
    }
  }
  return lines;
}

class ModelWriter {
 public:
  ModelWriter(ir::Program& program, const planner::MemoryPlan& plan, const std::string& source_name)
      : program_(program),
        plan_(plan),
        name_(program.options.name),
        source_name_(source_name),
        stem_(source_name.substr(0, source_name.rfind('.'))),
        execute_(write_execute(program, plan, weights_)) {}

  GeneratedModel write() {
    field("signature", write_signature(tables_, program_, weights_));
    field("buffer_count", plan_.buffers.size());
    field("sequence_count", plan_.sequence_count);
    const std::optional<WeightsFile> file = place_weights();
    write_profile_labels();
    write_entry_point();
    {
      const auto definition = tables_.open("const onnxc::Definition kDefinition =", "};");
      tables_.write(fields_);
    }
    return {source(), stem_ + ".h", write_header(program_), file};
  }

 private:
  template <class Value>
  void field(const char* name, const Value& value) {
    fields_ += text(".{} = {},\n", name, value);
  }

  std::optional<WeightsFile> place_weights() {
    std::optional<WeightsFile> file;
    const WeightStorage storage = choose_storage(program_.options.weights, weights_.bytes());
    if (storage == WeightStorage::kExternal) {
      const WeightsPreamble preamble{.hash = weights_.hash(),
                                     .bytes = static_cast<uint64_t>(weights_.bytes())};
      file = {stem_ + ".weights", true,
              std::string(reinterpret_cast<const char*>(&preamble), sizeof preamble), weights_};
      field("weights_file", string_literal(file->name));
    } else if (weights_.bytes() == 0) {
      return file;
    } else if (storage == WeightStorage::kEmbed) {
      // The source finds it by adding to __FILE__, which holds from any working directory.
      file = {source_name_ + ".weights", false, "", weights_};
      embedding_ = fill_template("embedded_weights.cpp",
                                 {{"NAME", name_}, {"BYTES", std::to_string(weights_.bytes())}});
      embedding_ += '\n';
      field("weights", name_ + "_weights");
    } else {
      write_inline_weights(tables_, weights_);
      field("weights", "kWeights");
    }
    field("weight_bytes", weights_.bytes());
    field("weights_hash", text("{:#018x}", weights_.hash()));
    return file;
  }

  void write_profile_labels() {
    if (execute_.profile_labels.empty()) return;
    const auto table = tables_.open("const char* const kProfileLabels[] =", "};");
    for (const std::string& label : execute_.profile_labels) {
      tables_.line("{},", string_literal(label));
    }
    field("profile_labels", "kProfileLabels");
    field("profile_label_count", execute_.profile_labels.size());
  }

  void write_entry_point() {
    if (program_.options.target == Target::kCpu) return field("execute", "execute");
    const auto function = tables_.open(
        "onnxc::Backend* create_backend(onnxc::Context& host, const onnxc_options& options)");
    tables_.write("return onnxc::cuda::create_backend(host, options, execute);");
    field("create_backend", "create_backend");
  }

  std::string source() const {
    std::string body =
        embedding_ + fill_template("body.cpp", {{"NAME", name_},
                                                {"ARRAYS", weights_.array_definitions()},
                                                {"FUNCTIONS", execute_.functions},
                                                {"TABLES", tables_.str()}});
    if (!execute_.vector_kernels.empty()) {
      body = fill_template(
          "each_isa.cpp",
          {{"NAME", name_}, {"VECTOR_KERNELS", execute_.vector_kernels}, {"BODY", body}});
    }
    return fill_template("source.cpp", {{"NAME", name_},
                                        {"MAJOR", std::to_string(ONNXC_VERSION_MAJOR)},
                                        {"MINOR", std::to_string(ONNXC_VERSION_MINOR)},
                                        {"PATCH", std::to_string(ONNXC_VERSION_PATCH)},
                                        {"INCLUDES", includes_of(program_.options, execute_)},
                                        {"BODY", body}});
  }

  const ir::Program& program_;
  const planner::MemoryPlan& plan_;
  const std::string name_;
  const std::string source_name_;
  const std::string stem_;
  WeightTable weights_;
  const ExecuteSource execute_;
  std::string embedding_;
  Writer tables_;
  std::string fields_;  // of the Definition
};

}  // namespace

void WeightsFile::stream(FunctionRef<void(std::string_view)> write) const {
  write(preamble);
  table.stream(write);
}

GeneratedModel write_model(ir::Program& program, const planner::MemoryPlan& plan,
                           const std::string& source_name) {
  const std::string& name = program.options.name;
  if (model_name_for(name) != name) {
    refuse("{} cannot name a C++ namespace and prefix C functions; try --name {}",
           string_literal(name), model_name_for(name));
  }
  return ModelWriter(program, plan, source_name).write();
}

}  // namespace onnxc::codegen
