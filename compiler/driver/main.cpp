#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Threading.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <map>
#include <set>

#include "compiler/driver/commands.h"
#include "compiler/driver/files.h"
#include "compiler/support/error.h"

namespace onnxc::driver {
namespace {

enum ExitStatus { kSuccess = 0, kFailure = 1, kBadUsage = 2 };

constexpr int kMostThreads = 1024;
constexpr unsigned kOldestCudaArch = 75;

template <class T>
void add_choice(CLI::App& command, const char* flag, T& value,
                const std::map<std::string, T>& choices, const char* help) {
  command
      .add_option_function<std::string>(
          flag, [&value, choices](const std::string& word) { value = choices.at(word); }, help)
      ->check(CLI::IsMember(choices));
}

// A repeatable option NAME=VALUE.
void add_assignments(CLI::App& command, const char* flag, const char* form, const char* help,
                     const std::function<void(const std::string&, llvm::StringRef)>& assign) {
  const auto assign_all = [=](const std::vector<std::string>& words) {
    std::set<llvm::StringRef> names;
    for (const llvm::StringRef word : words) {
      // A path may hold an equals sign, and so may a name that is given a number.
      const auto [name, value] =
          std::string_view(flag) == "--input" ? word.split('=') : word.rsplit('=');
      if (name.empty() || !word.contains('=')) {
        throw CLI::ValidationError(flag, text("expected {}, got '{}'", form, word.str()));
      }
      if (!names.insert(name).second) {
        throw CLI::ValidationError(flag, text("'{}' is given twice", name.str()));
      }
      assign(name.str(), value);
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, assign_all, help)
      ->type_name(form)
      ->allow_extra_args(std::string_view(flag) == "--input");
}

int64_t parse_size(const char* flag, llvm::StringRef word) {
  int64_t size = 0;
  if (word.trim().getAsInteger(10, size) || size < 0) {
    throw CLI::ValidationError(flag, text("'{}' is not a size", word.str()));
  }
  return size;
}

std::vector<int64_t> parse_shape(llvm::StringRef sizes) {
  std::vector<int64_t> shape;
  if (sizes.empty()) return shape;
  for (const llvm::StringRef size : llvm::split(sizes, ','))
    shape.push_back(size.trim() == "-1" ? -1 : parse_size("--shape", size));
  return shape;
}

// Accepts "90" for "sm_90".
std::string normalize_cuda_arch(std::string& arch) {
  if (!arch.empty() && llvm::isDigit(arch[0])) arch = "sm_" + arch;
  llvm::StringRef rest = arch;
  unsigned number = 0;
  const bool is_numbered = (rest.consume_front("sm_") || rest.consume_front("compute_")) &&
                           !rest.consumeInteger(10, number) &&
                           (rest.empty() || rest == "a" || rest == "f");
  if (is_numbered && number < kOldestCudaArch) {
    return text("the oldest supported architecture is sm_{}", kOldestCudaArch);
  }
  const bool is_valid = is_numbered || arch == "native" || arch == "all" || arch == "all-major";
  return is_valid ? "" : "expected a name such as sm_90, or native, all or all-major";
}

CustomOperator parse_custom_operator(llvm::StringRef name, llvm::StringRef function) {
  const auto [domain, op_type] = name.rsplit("::");
  const bool on_host = function.consume_back("@host");
  const auto is_word_character = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (domain.empty() || op_type.empty() || function.empty() || llvm::isDigit(function[0]) ||
      !llvm::all_of(function, is_word_character)) {
    throw CLI::ValidationError("--custom-op", "expected a form such as com.example::Scale=scale");
  }
  return {domain.str(), op_type.str(), function.str(), on_host};
}

// Not for the commands that execute the model, which have no way to link the functions.
void add_custom_operators(CLI::App& command, Options& options) {
  add_assignments(command, "--custom-op", "DOMAIN::OP=FUNCTION[@host]",
                  "Call your own function for an operator of your own domain",
                  [&](const std::string& name, llvm::StringRef function) {
                    options.custom_operators.push_back(parse_custom_operator(name, function));
                  });
}

void add_model_options(CLI::App& command, Options& options) {
  command.option_defaults()->group("Code generation");
  add_choice(command, "--target", options.target, {{"cpu", Target::kCpu}, {"cuda", Target::kCuda}},
             "Where the model runs (cpu)");
  command
      .add_option("--cpu", options.cpu, "Instruction set to build; portable picks one at run time")
      ->check(CLI::IsMember({"portable", "avx512", "avx2", "baseline"}));
  command.add_option("--cuda-arch", options.cuda_arch, "GPU architecture, such as sm_90")
      ->transform(CLI::Validator(normalize_cuda_arch, ""));
  add_assignments(command, "--dim", "NAME=N", "Fix an open dimension",
                  [&](const std::string& name, llvm::StringRef size) {
                    options.dims.emplace_back(name, parse_size("--dim", size));
                  });
  add_assignments(command, "--shape", "INPUT=N,N,...", "Fix an input's shape",
                  [&](const std::string& name, llvm::StringRef sizes) {
                    options.shapes.emplace_back(name, parse_shape(sizes));
                  });
  add_choice(command, "--precision", options.precision,
             {{"fp32", Precision::kFp32},
              {"tf32", Precision::kTf32},
              {"bf16", Precision::kBf16},
              {"fp16", Precision::kFp16}},
             "Arithmetic of matrix products and convolutions (fp32)");
  add_choice(command, "--weights", options.weights,
             {{"inline", WeightStorage::kInline},
              {"embed", WeightStorage::kEmbed},
              {"external", WeightStorage::kExternal}},
             "Where the weights go (chosen by their size)");
  command.add_flag_callback(
      "--no-optimize", [&] { options.optimize = false; }, "Neither fuse nor rewrite");
  command.add_flag("--dump-ir", options.dump_ir, "Print the IR to stderr after each pass");
}

void add_execution_options(CLI::App& command, Execution& execution, Options& options) {
  command.add_option("--threads", execution.threads, "Threads for the model (1)")
      ->check(CLI::Range(1, kMostThreads));
  command.add_option("--seed", execution.seed, "Seed for random operators (0)");
  options.cpu.clear();  // this machine's
  add_model_options(command, options);
}

void add_input_option(CLI::App& command, NamedFiles& inputs) {
  add_assignments(
      command, "--input", "NAME=FILE", "An input, from a .npy or .pb file",
      [&](const std::string& name, llvm::StringRef path) { inputs.emplace_back(name, path); });
}

// A .cu file implies the CUDA target.
void settle_output_kind(const CLI::App& command, CompileRequest& request, Options& options) {
  const std::map<std::string, OutputKind> kinds = {{"cpp", OutputKind::kCppSource},
                                                   {"cc", OutputKind::kCppSource},
                                                   {"cu", OutputKind::kCudaSource},
                                                   {"so", OutputKind::kSharedLibrary},
                                                   {"a", OutputKind::kStaticLibrary}};
  const auto found = kinds.find(llvm::StringRef(request.output).rsplit('.').second.str());
  if (found == kinds.end())
    throw CLI::ValidationError("--output", "must end in .cpp, .cu, .so or .a");
  request.kind = found->second;
  // The source includes itself by name, and #include knows no escapes.
  if (name_of_file(request.output).find_first_of("\"\\\n\r") != std::string::npos) {
    throw CLI::ValidationError("--output",
                               "cannot have a quote, backslash or line break in its name");
  }
  if (request.kind == OutputKind::kCudaSource && !command.count("--target"))
    options.target = Target::kCuda;
  if (request.kind ==
      (options.target == Target::kCuda ? OutputKind::kCppSource : OutputKind::kCudaSource)) {
    throw CLI::ValidationError("--output", "CPU source ends in .cpp, and CUDA source in .cu");
  }
  if (options.target != Target::kCuda && !options.cuda_arch.empty()) {
    throw CLI::ValidationError("--cuda-arch", "needs --target cuda");
  }
}

template <class Request>
struct Command {
  Command(CLI::App& app, const char* name, const char* summary, const char* examples)
      : parser(*app.add_subcommand(name, summary)->footer(std::string("Examples:\n") + examples)) {}

  CLI::App& parser;
  Request request;
  Options options;
};

struct CompileCommand : Command<CompileRequest> {
  explicit CompileCommand(CLI::App& app)
      : Command(app, "compile", "Translate a model to C++ or CUDA source, or build a library",
                "  onnxc compile vad.onnx -o vad.cpp\n"
                "  onnxc compile bert.onnx -o libbert.so --target cuda --dim batch=1") {
    options.name.clear();
    parser.add_option("model", request.model, "ONNX file")->required();
    parser.add_option("-o,--output", request.output, "x.cpp, x.cu, libx.so or libx.a")->required();
    parser.add_option("--name", options.name,
                      "C++ namespace and C prefix (from the output's name)");
    parser.add_option("--depfile", request.depfile, "Write a Make rule that lists the files read");
    add_model_options(parser, options);
    add_custom_operators(parser, options);
    parser.callback([this] { settle_output_kind(parser, request, options); });
  }
};

struct RunCommand : Command<RunRequest> {
  explicit RunCommand(CLI::App& app)
      : Command(app, "run", "Compile a model and run it once",
                "  onnxc run resnet.onnx --input image=cat.npy -o results") {
    parser.add_option("model", request.model, "ONNX file")->required();
    add_input_option(parser, request.inputs);
    parser.add_option("-o,--output", request.output_folder, "Folder for output_K.npy");
    add_execution_options(parser, request.execution, options);
  }
};

struct VerifyCommand : Command<VerifyRequest> {
  explicit VerifyCommand(CLI::App& app)
      : Command(app, "verify", "Check models against stored outputs, in ONNX's test layout",
                "  onnxc verify test_relu test_add\n"
                "  onnxc verify all_cases --target cuda --atol 1e-5") {
    const CLI::Range not_negative(0.0, HUGE_VAL);
    request.jobs = static_cast<int>(llvm::hardware_concurrency().compute_thread_count());
    parser.add_option("folders", request.folders, "Cases, or folders to search for them")
        ->required();
    parser.add_option("--rtol", request.tolerance.relative, "Relative tolerance (1e-3)")
        ->check(not_negative);
    parser.add_option("--atol", request.tolerance.absolute, "Absolute tolerance (1e-7)")
        ->check(not_negative);
    parser
        .add_option("--rel-l2", request.tolerance.l2,
                    "Bound each output's relative L2 error instead")
        ->check(not_negative)
        ->excludes("--rtol", "--atol");
    parser.add_option("-j,--jobs", request.jobs, "Parallel jobs (one per core)")
        ->check(CLI::Range(1, kMostThreads));
    parser.add_option("--timeout", request.timeout_seconds,
                      "Seconds to translate or run a case (300)");
    add_execution_options(parser, request.execution, options);
  }
};

struct BenchCommand : Command<BenchRequest> {
  explicit BenchCommand(CLI::App& app)
      : Command(app, "bench", "Time a model",
                "  onnxc bench resnet.onnx --shape image=1,3,224,224 --threads 2\n"
                "  onnxc bench test_case_folder --profile") {
    parser
        .add_option("model", request.model_or_folder, "ONNX file, or a folder in the test layout")
        ->required();
    add_input_option(parser, request.inputs);
    parser.add_option("--seconds", request.seconds, "How long to measure (1)")
        ->check(CLI::Range(0.001, 3600.0));
    parser.add_flag("--profile", options.profile, "Time each kernel");
    parser.add_flag("--json", request.json, "Print JSON");
    add_execution_options(parser, request.execution, options);
  }
};

struct InspectCommand : Command<InspectRequest> {
  explicit InspectCommand(CLI::App& app)
      : Command(app, "inspect", "Show a model's signature, placement and memory",
                "  onnxc inspect bert.onnx --target cuda\n"
                "  onnxc inspect bert.onnx --dot | dot -Tsvg -o bert.svg") {
    parser.add_option("model", request.model, "ONNX file")->required();
    CLI::Option* json = parser.add_flag("--json", request.json, "Print JSON");
    parser.add_flag("--dot", request.dot, "Print a Graphviz graph, coloured by placement")
        ->excludes(json);
    add_model_options(parser, options);
    add_custom_operators(parser, options);
  }
};

ExitStatus dispatch(int argc, char** argv) {
  CLI::App app("Compiles ONNX models to C++ and CUDA.", "onnxc");
  app.set_version_flag("--version", "onnxc " ONNXC_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);
  CompileCommand to_compile(app);
  RunCommand to_run(app);
  VerifyCommand to_verify(app);
  BenchCommand to_bench(app);
  InspectCommand to_inspect(app);
  const CLI::App& to_list = *app.add_subcommand("ops", "List the supported operators and versions");
  app.footer("Run `onnxc COMMAND --help` for its options and examples.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kBadUsage;
  }

  const auto status_of = [](bool succeeded) { return succeeded ? kSuccess : kFailure; };
  if (to_compile.parser) return status_of(compile(to_compile.request, to_compile.options));
  if (to_run.parser) return status_of(run(to_run.request, to_run.options));
  if (to_verify.parser) return status_of(verify(to_verify.request, to_verify.options));
  if (to_bench.parser) return status_of(bench(to_bench.request, to_bench.options));
  if (to_inspect.parser) return status_of(inspect(to_inspect.request, to_inspect.options));
  if (to_list) return status_of(print_operators());
  std::fputs(app.help().c_str(), stderr);
  return kBadUsage;
}

}  // namespace
}  // namespace onnxc::driver

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit becomes a write error, as a full disk is
  try {
    const int status = onnxc::driver::dispatch(argc, argv);
    if (std::fflush(stdout) != 0) onnxc::refuse("cannot write to standard output");
    return status;
  } catch (const std::bad_alloc&) {
    std::fputs("onnxc: error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "onnxc: error: %s\n", error.what());
  }
  return onnxc::driver::kFailure;
}
