#pragma once

#include <type_traits>
#include <utility>

namespace onnxc {

template <class Signature>
class FunctionRef;

// A callable parameter that borrows its target, as C++26's std::function_ref does.
template <class Result, class... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <class Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Parameters...>
  FunctionRef(const Callable& callable)
      : target_(&callable), call_([](const void* target, Parameters... parameters) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Parameters>(parameters)...);
        }) {}

  Result operator()(Parameters... parameters) const {
    return call_(target_, std::forward<Parameters>(parameters)...);
  }

 private:
  const void* target_;
  Result (*call_)(const void*, Parameters...);
};

}  // namespace onnxc
