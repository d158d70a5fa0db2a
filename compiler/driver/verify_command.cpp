#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FileSystem.h>

#include <algorithm>
#include <set>

#include "compiler/driver/commands.h"
#include "compiler/driver/data_files.h"
#include "compiler/driver/loaded_model.h"
#include "compiler/driver/terminal.h"
#include "compiler/driver/workers.h"
#include "compiler/frontend/kernel_table.h"
#include "compiler/support/strings.h"

namespace onnxc::driver {
namespace {

namespace fs = llvm::sys::fs;

// Enough source to make the cost of parsing the runtime's headers small.
constexpr uint64_t kBatchBytes = 400'000;

struct Case {
  enum class State { kPending, kPassed, kFailed, kSkipped };

  std::string folder;
  std::string name;  // of its generated code
  State state = State::kPending;
  std::string reason;
  std::string library;
  bool uses_fallback = false;

  void fail(std::string why) {
    state = State::kFailed;
    reason = std::move(why);
  }
};

using Cases = std::vector<Case*>;

// `seen` keeps symbolic links from leading in circles.
void find_cases(const std::string& folder, std::set<fs::UniqueID> seen, std::vector<Case>& cases) {
  fs::UniqueID identity;
  if (fs::getUniqueID(folder, identity) || !seen.insert(identity).second) return;
  if (is_test_case(folder) || fs::exists(folder + "/test_data_set_0")) {
    cases.push_back({folder, text("case_{}", cases.size())});
  } else if (fs::is_directory(folder)) {
    for (const std::string& entry : list_folder(folder)) find_cases(entry, seen, cases);
  }
}

std::vector<Case> find_cases(const std::vector<std::string>& folders) {
  std::vector<Case> cases;
  for (const std::string& folder : folders) {
    const size_t before = cases.size();
    find_cases(folder, {}, cases);
    if (cases.size() == before)
      refuse("'{}' is not a folder with a model.onnx in or under it", folder);
  }
  return cases;
}

std::string on_one_line(llvm::StringRef message) {
  return join(llvm::split(message.trim(), '\n'), " ",
              [](llvm::StringRef line) { return line.trim().str(); });
}

std::string first_error_in(llvm::StringRef log) {
  for (const llvm::StringRef line : llvm::split(log, '\n')) {
    if (line.contains("error") || line.contains("undefined")) return line.str();
  }
  return log.str();
}

// Smaller batches for the cases of one that did not build. Those that the compiler names go alone.
std::vector<Cases> split_failed(const Cases& batch, const std::string& log) {
  std::vector<Cases> parts;
  Cases rest;
  for (Case* member : batch) {
    if (log.find(member->name + ".c") != std::string::npos) {
      parts.push_back({member});
    } else {
      rest.push_back(member);
    }
  }
  const auto middle = rest.begin() + rest.size() / 2;
  if (parts.empty()) return {{rest.begin(), middle}, {middle, rest.end()}};
  if (!rest.empty()) parts.push_back(rest);
  return parts;
}

class Verifier {
 public:
  Verifier(const VerifyRequest& request, const Options& options)
      : request_(request),
        // A CUDA model runs a shape plainly at first, and from then on as a graph.
        runs_per_data_set_(options.target == Target::kCuda ? 2 : 1),
        cases_(find_cases(request.folders)),
        builder_(options) {}

  const std::vector<Case>& check_all() {
    translate(pending());
    build(pending());
    execute(pending());
    return cases_;
  }

 private:
  Cases pending() {
    Cases found;
    for (Case& each : cases_) {
      if (each.state == Case::State::kPending) found.push_back(&each);
    }
    return found;
  }

  void for_each_case(const char* activity, const Cases& cases,
                     FunctionRef<std::string(const Case&)> task,
                     FunctionRef<void(Case&, const std::string&)> succeeded) {
    Progress progress(activity, cases.size());
    run_in_workers(
        cases.size(), {request_.jobs, request_.timeout_seconds},
        [&](size_t k) { return task(*cases[k]); },
        [&](size_t k, const Outcome& outcome) {
          if (outcome.ok) {
            succeeded(*cases[k], outcome.text);
          } else {
            cases[k]->fail(text("{}: {}", activity, outcome.text));
          }
          progress.advance();
        });
  }

  void translate(const Cases& cases) {
    frontend::kernel_table();  // once here, not once in each worker
    for_each_case(
        "translating", cases,
        [&](const Case& each) {
          return std::to_string(builder_.translate(model_in(each.folder), each.name));
        },
        [](Case& each, const std::string& fallbacks) { each.uses_fallback = fallbacks != "0"; });
  }

  // Of like size, and a whole number for each worker.
  std::vector<Cases> into_batches(const Cases& cases) const {
    std::vector<uint64_t> starts;
    uint64_t total = 0;
    for (const Case* each : cases) {
      uint64_t bytes = 0;
      if (fs::file_size(builder_.source_path(each->name), bytes)) internal_error("lost a source");
      starts.push_back(std::exchange(total, total + bytes));
    }
    std::vector<Cases> batches(llvm::alignTo(total / kBatchBytes + 1, request_.jobs));
    for (size_t k = 0; k < cases.size(); ++k) {
      batches[starts[k] * batches.size() / total].push_back(cases[k]);
    }
    std::erase(batches, Cases{});
    return batches;
  }

  void build(const Cases& cases) {
    Progress progress("compiling", cases.size());
    for (std::vector<Cases> batches = into_batches(cases); !batches.empty();) {
      std::vector<Cases> retries;
      run_in_workers(
          batches.size(), {request_.jobs}, [&](size_t k) { return build_batch(batches[k]); },
          [&](size_t k, const Outcome& outcome) {
            if (!outcome.ok && batches[k].size() > 1) {
              std::ranges::move(split_failed(batches[k], outcome.text),
                                std::back_inserter(retries));
              return;
            }
            if (!outcome.ok) batches[k][0]->fail("compiling: " + first_error_in(outcome.text));
            for (Case* member : batches[k]) member->library = outcome.text;
            progress.advance(batches[k].size());
          });
      batches = std::move(retries);
    }
  }

  std::string build_batch(const Cases& batch) const {
    std::vector<std::string> names;
    for (const Case* member : batch) names.push_back(member->name);
    return builder_.build(names);
  }

  void execute(const Cases& cases) {
    for_each_case(
        "running", cases, [&](const Case& each) { return check_or_skip(each); },
        [](Case& each, const std::string& reason_to_skip) {
          each.state = reason_to_skip.empty() ? Case::State::kPassed : Case::State::kSkipped;
          each.reason = reason_to_skip;
        });
  }

  // Returns why the case cannot run on this machine, if it cannot.
  std::string check_or_skip(const Case& each) const try {
    LoadedModel model(builder_, each.library, each.name, request_.execution);
    for (int run = 0; run < runs_per_data_set_; ++run) {
      for (const std::string& data_set : data_sets_in(each.folder)) check(model, data_set);
    }
    return "";
  } catch (const Unavailable& reason) {
    return reason.what();
  }

  void check(LoadedModel& model, const std::string& data_set) const try {
    const std::vector<Data> expected = read_outputs(data_set, model.output_ports());
    model.set_inputs(read_inputs(data_set, model.input_ports()));
    model.run();
    const std::vector<Data> actual = model.outputs();
    for (size_t k = 0; k < actual.size(); ++k) {
      const std::string mismatch = describe_mismatch(actual[k], expected[k], request_.tolerance);
      if (!mismatch.empty())
        refuse("output {} '{}': {}", k, model.output_ports()[k].name, mismatch);
    }
  } catch (const Unavailable&) {
    throw;
  } catch (const CompileError& error) {
    refuse("{}: {}", name_of_file(data_set), error.what());
  }

  const VerifyRequest& request_;
  int runs_per_data_set_;
  std::vector<Case> cases_;
  LibraryBuilder builder_;
};

}  // namespace

bool verify(const VerifyRequest& request, const Options& options) {
  Verifier verifier(request, options);
  const std::vector<Case>& cases = verifier.check_all();
  std::set<std::string> reasons_to_skip;
  for (const Case& each : cases) {
    if (each.state == Case::State::kFailed) {
      print_line("FAIL {}: {}", each.folder, on_one_line(each.reason));
    }
    if (each.state == Case::State::kSkipped) reasons_to_skip.insert(each.reason);
  }
  for (const std::string& reason : reasons_to_skip) print_line("compiled but not run: {}", reason);
  if (options.target == Target::kCuda) {
    print_line("cases with a host fallback: {}",
               std::ranges::count_if(cases, &Case::uses_fallback));
  }
  const auto count = [&](Case::State state) {
    return std::ranges::count(cases, state, &Case::state);
  };
  print_line("{} passed, {} failed, {} skipped", count(Case::State::kPassed),
             count(Case::State::kFailed), count(Case::State::kSkipped));
  return count(Case::State::kFailed) == 0;
}

}  // namespace onnxc::driver
