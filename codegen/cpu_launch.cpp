#include "codegen/cpu_launch.h"

#include "compiler/support/strings.h"

namespace onnxc::codegen {
namespace {

// A lambda and a dispatch at each launch would be most of the C++ compiler's work in a large model.
// There a launch stands in a helper, which all sites of a kernel share.
class Launch {
 public:
  Launch(const LaunchSite& site, bool is_closure) : site_(site), is_closure_(is_closure) {}

  // How the launch refers to something that the site has.
  std::string take(const std::string& declaration, const std::string& argument) {
    std::string name = declaration.substr(declaration.rfind(' ') + 1);
    if (site_.kernels.is_large()) {
      parameters_.push_back(declaration);
      arguments_.push_back(argument);
      return name;
    }
    // Only the calling thread may ask the context for an input, which can mean downloading it.
    if (!is_closure_ || !argument.starts_with("host.input")) return argument;
    captures_ += text(", {} = {}", name, argument);
    return name;
  }

  // Of the closure. A helper's parameters end before an epilogue runs.
  std::string captures() const { return site_.kernels.is_large() ? "[=]" : "[&" + captures_ + "]"; }

  // Defines the kernel, whose last parameters are the `bounds`, and returns its call.
  std::string call(const CpuKernel& kernel, const std::vector<std::string>& bounds) {
    std::vector<std::string> declarations = kernel.parameters.declarations();
    std::vector<std::string> arguments = kernel.parameters.arguments(site_.caller);
    for (size_t k = 0; k < arguments.size(); ++k) {
      if (arguments[k] != kSumsOfBlock) arguments[k] = take(declarations[k], arguments[k]);
    }
    for (const std::string& bound : bounds) {
      declarations.push_back("int64_t " + bound);
      arguments.push_back(bound);
    }
    const std::string name =
        site_.kernels.add("void", declarations, kernel.body, site_.comment, kernel.per_isa);
    return text("{}({})", kernel.per_isa ? "ONNXC_DISPATCH(" + name + ")" : name, join(arguments));
  }

  // `expression`, as the site writes it.
  std::string at_site(const char* stem, const std::string& expression) const {
    if (!site_.kernels.is_large()) return expression;
    const std::string body = text("return {};", expression);
    return text("{}({})", site_.kernels.add_helper("auto", stem, parameters_, body),
                join(arguments_));
  }

 private:
  const LaunchSite& site_;
  bool is_closure_;
  std::string captures_;
  std::vector<std::string> parameters_;
  std::vector<std::string> arguments_;
};

}  // namespace

void launch_whole(const CpuKernel& kernel, const LaunchSite& site) {
  Launch launch(site, /*is_closure=*/false);
  site.caller.writer().line("{};", launch.at_site("launch", launch.call(kernel, {})));
}

void launch_in_parallel(const CpuKernel& kernel, ir::Expr count, ir::Expr grain,
                        const LaunchSite& site) {
  Launch launch(site, /*is_closure=*/true);
  const std::string host = launch.take("onnxc::Context& host", "host");
  const std::string call = launch.call(kernel, {"begin", "end"});
  const std::string items = launch.take("int64_t count", site.caller.print(count));
  const std::string least = launch.take("int64_t grain", site.caller.print(grain));
  const std::string loop = text("{}.parallel_for({}, {}, {}(int64_t begin, int64_t end) {{ {}; }})",
                                host, items, least, launch.captures(), call);
  site.caller.writer().line("{};", launch.at_site("launch", loop));
}

std::string epilogue_closure(const CpuKernel& kernel, bool takes_sums, const LaunchSite& site) {
  Launch launch(site, /*is_closure=*/true);
  const std::string call = launch.call(kernel, {"row_begin", "row_end", "begin", "end"});
  const std::string closure =
      text("{}({}int64_t row_begin, int64_t row_end, int64_t begin, int64_t end) {{ {}; }}",
           launch.captures(), takes_sums ? text("const int32_t* {}, ", kSumsOfBlock) : "", call);
  return launch.at_site("epilogue", closure);
}

}  // namespace onnxc::codegen
