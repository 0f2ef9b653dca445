#pragma once

#include <optional>
#include <string>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "base/error.h"
#include "base/strings.h"
#include "table/table_settings.h"

namespace tael::python {

// The keyword arguments of a job, which are its command's flags with underscores for hyphens. It
// needs the interpreter's lock.
class Keywords {
 public:
  explicit Keywords(const nanobind::dict& given)
      : left_(nanobind::borrow<nanobind::dict>(given.attr("copy")())) {}

  // Each leaves the target as it is for a keyword that is absent or None.
  template <class T>
  void take(const char* name, T& target) {
    if (const nanobind::object value = pop(name); !value.is_none()) read(name, value, target);
  }

  // A list takes one value too.
  template <class T>
  void take(const char* name, std::vector<T>& target) {
    const nanobind::object value = pop(name);
    if (nanobind::isinstance<nanobind::list>(value) ||
        nanobind::isinstance<nanobind::tuple>(value)) {
      for (const nanobind::handle item : value) read(name, item, target.emplace_back());
    } else if (!value.is_none()) {
      read(name, value, target.emplace_back());
    }
  }

  // The settings of a job's further tables have a prefix, as labels_decimal does.
  void take(TableSettings& table, const std::string& prefix = "") {
    table.given.flag_prefix = "--" + prefix;
    const auto take_own = [&](const char* name, auto& target) {
      take((prefix + name).c_str(), target);
    };
    take_own("ignore", table.given.ignore);
    take_own("by_position", table.given.by_position);
    take_own("header_line", table.given.header_line);
    take_own("encoding", table.given.encoding);
    take_own("no_header", table.no_header);
    take_own("delimiter", table.delimiter);
    take_own("decimal", table.decimal);
    take_own("empty_rows", table.empty_rows);
    take_own("sheet", table.given.sheet);
    take_own("percent", table.percent);
    take_own("currency", table.currency);
    take_own("yes_no", table.given.yes_no);
  }

  // Throws InvalidArgument for a keyword that nothing took.
  void finish() const {
    if (left_.size() == 0) return;
    fail(ErrorCode::InvalidArgument, "there is no setting {}",
         in_quotes(nanobind::str((*left_.begin()).first).c_str()));
  }

 private:
  nanobind::object pop(const char* name) { return left_.attr("pop")(name, nanobind::none()); }

  // A path, or a column's number, stands for its text.
  static void read(const char* /*name*/, nanobind::handle value, std::string& target) {
    target = nanobind::cast<std::string>(nanobind::str(value));
  }

  template <class T>
  static void read(const char* name, nanobind::handle value, std::optional<T>& target) {
    read(name, value, target.emplace());
  }

  template <class T>
  static void read(const char* name, nanobind::handle value, T& target) {
    if (nanobind::try_cast(value, target)) return;
    fail(ErrorCode::InvalidArgument, "{} takes {}, not {}", name,
         std::is_same_v<T, bool> ? "True or False"
         : std::is_integral_v<T> ? "a whole number"
                                 : "a number",
         nanobind::repr(value).c_str());
  }

  nanobind::dict left_;
};

}  // namespace tael::python
