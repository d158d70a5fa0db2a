#include "codegen/identifiers.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/support/error.h"

namespace onnxc::codegen {
namespace {

// Keywords of C and C++, macros that no rule below catches, and names that the header uses.
constexpr std::string_view kReservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue contract_assert decltype default delete do double dynamic_cast else enum"
    " explicit export extern false float for friend goto if inline int long mutable namespace new"
    " noexcept not not_eq nullptr operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename"
    " typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " B0 I PI complex d_fileno errno h_addr h_errno i386 imaginary linux math_errhandling noreturn"
    " sa_handler sa_sigaction sched_priority st_atime st_ctime st_mtime stderr stdin stdout unix"
    " Inputs Outputs int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t size_t ";

constexpr std::string_view kMacroPrefixes[] = {"M_",  "L_tmp", "L_c",  "P_tmp",
                                               "PRI", "SCN",   "SYS_", "si_"};

// What a namespace at global scope would clash with, and a model's file could well be called.
constexpr std::string_view kGlobalNames =
    " Model main onnxc std hwy cub thrust cuda nv abi simd avx2 avx512 baseline"
    " abs acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh div erf erfc exp exp2 expm1"
    " floor fma fmod gamma hypot isinf isnan j0 j1 log log10 log1p log2 max min nan norm pow"
    " remainder round rsqrt sin sinh sqrt tan tanh trunc y0 y1"
    " abort access clock close exit free index link nice open pause pipe rand random read remove"
    " rename select signal sleep stat sync system time tm wait write"
    // The C library has functions such as timer_create and aio_error.
    " aio cnd epoll memfd mtx pthread sem thrd timer tss ";

bool is_listed(std::string_view list, const std::string& word) {
  return list.find(' ' + word + ' ') != list.npos;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_alphanumeric(char c) { return is_digit(c) || is_lower(c) || (c >= 'A' && c <= 'Z'); }

// Short capitals, such as X and W1, are common in models and rare as macros.
bool may_be_macro(const std::string& word) {
  return (word.size() > 2 && std::ranges::none_of(word, is_lower)) ||
         std::ranges::any_of(kMacroPrefixes, [&](auto prefix) { return word.starts_with(prefix); });
}

// Any text as an identifier that is no keyword and no likely macro.
std::string identifier_for(std::string_view name) {
  // Leading and doubled underscores are the implementation's.
  std::string word;
  for (const char c : name) {
    if (is_alphanumeric(c)) {
      word += c;
    } else if (!word.empty() && word.back() != '_') {
      word += '_';
    }
  }
  if (word.empty()) return "value";
  if (is_digit(word[0])) return "value_" + word;
  if (word.back() != '_' && (is_listed(kReservedWords, word) || may_be_macro(word))) word += '_';
  return word;
}

}  // namespace

std::vector<std::string> distinct_identifiers(const std::vector<std::string>& names) {
  std::vector<std::string> identifiers(names.size());
  std::unordered_set<std::string> taken;
  for (size_t i = 0; i < names.size(); ++i) {
    if (identifier_for(names[i]) == names[i] && taken.insert(names[i]).second) {
      identifiers[i] = names[i];
    }
  }
  std::unordered_map<std::string, int> repeats;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!identifiers[i].empty()) continue;
    const std::string base = identifier_for(names[i]);
    identifiers[i] = base;
    while (!taken.insert(identifiers[i]).second) {
      identifiers[i] = identifier_for(text("{}_{}", base, ++repeats[base] + 1));
    }
  }
  return identifiers;
}

std::string model_name_for(std::string_view name) {
  std::string word = identifier_for(name);
  // Capitals are the user's to choose here, and the C functions add an underscore of their own.
  if (word.back() == '_') word.pop_back();
  if (is_listed(kReservedWords, word) || is_listed(kGlobalNames, word)) word += "_model";
  return word;
}

}  // namespace onnxc::codegen
