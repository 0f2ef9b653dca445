// The only file that includes CLI11, which is slow to compile.

#include <charconv>
#include <cstdio>
#include <type_traits>
#include <utility>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "base/spelling.h"
#include "base/strings.h"
#include "base/version.h"
#include "cli/command.h"

namespace tael::cli {
namespace {

template <class T>
constexpr bool kIsVector = false;
template <class T>
constexpr bool kIsVector<std::vector<T>> = true;

std::string long_name(const Option& option) {
  return option.names.substr(option.names.rfind(',') + 1);
}

[[noreturn]] void reject(const Option& option, const std::string& text,
                         const std::string& expected) {
  throw CLI::ValidationError(
      fmt::format("{} takes {}, not '{}'", long_name(option), expected, text));
}

void assign(const Option& option, const std::string& text, std::string& target) {
  if (text.empty()) reject(option, text, "a value");  // Such as a shell variable that is not set.
  if (!option.choices.empty() && std::ranges::count(option.choices, text) == 0)
    reject(option, text, "one of " + join(option.choices));
  target = text;
}

// CLI11's own conversions would read "010" as eight.
template <class Number>
  requires std::is_arithmetic_v<Number>
void assign(const Option& option, const std::string& text, Number& target) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, target);
  if (error != std::errc() || stop != end)
    reject(option, text, std::is_integral_v<Number> ? "a whole number" : "a number");
  if (option.least && !(target >= *option.least))
    reject(option, text, fmt::format("at least {}", *option.least));
  if (option.most && !(target <= *option.most))
    reject(option, text, fmt::format("at most {}", *option.most));
}

template <class T>
void assign(const Option& option, const std::string& text, std::optional<T>& target) {
  assign(option, text, target.emplace());
}

CLI::Option* declare(CLI::App& app, const Option& option, bool* target) {
  return app.add_flag_callback(option.names, [target] { *target = true; }, option.help);
}

template <class T>
CLI::Option* declare(CLI::App& app, const Option& option, T* target) {
  const CLI::callback_t receive = [option, target](const CLI::results_t& texts) {
    if constexpr (kIsVector<T>) {
      target->clear();
      for (const std::string& text : texts) assign(option, text, target->emplace_back());
    } else {
      if (texts.size() > 1) throw CLI::ValidationError(long_name(option) + " is given twice");
      assign(option, texts[0], *target);
    }
    return true;
  };
  CLI::Option* declared = app.add_option(option.names, receive, option.help);
  declared->type_name(option.value);
  if (kIsVector<T> || declared->nonpositional()) declared->take_all();
  if (kIsVector<T> && !declared->nonpositional()) declared->expected(1, -1)->allow_extra_args();
  if constexpr (std::is_same_v<T, std::vector<int64_t>>) declared->delimiter(',');
  return declared;
}

// Throws for the first argument that the parser could not place, with the name that it nearly is.
void reject_extras(const CLI::App& parser) {
  std::vector<std::string> extras = parser.remaining();
  std::erase(extras, "--");
  if (extras.empty()) return;
  const std::string word = extras[0].substr(0, extras[0].find('='));
  const bool is_option = word.size() > 1 && word[0] == '-';
  if (!is_option && parser.get_subcommands(nullptr).empty())
    throw CLI::ValidationError(fmt::format("'{}' is one argument too many", extras[0]));

  std::vector<std::string> names;
  for (const CLI::Option* option : parser.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  for (const CLI::App* command : parser.get_subcommands(nullptr))
    names.push_back(command->get_name());
  const std::optional<std::string> nearest = nearest_name(word, names);
  throw CLI::ValidationError(fmt::format("there is no {} '{}'{}", is_option ? "option" : "command",
                                         word,
                                         nearest ? "; did you mean '" + *nearest + "'?" : ""));
}

class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(kColumn);
    label("REQUIRED", "");
    label("SUBCOMMAND", "COMMAND");
    label("Positionals", "Arguments");
  }

  // Wraps at 100 columns.
  std::string make_option_desc(const CLI::Option* option) const override {
    std::string text = option->get_description();
    constexpr size_t kWidth = 100 - kColumn;
    for (size_t start = 0; text.size() - start > kWidth;) {
      const size_t space = text.rfind(' ', start + kWidth);
      if (space == std::string::npos || space < start) break;
      text[space] = '\n';
      start = space + 1;
    }
    return text;
  }

 private:
  static constexpr size_t kColumn = 30;
};

// Each comes after those below it.
using Parsers = std::vector<std::pair<CLI::App*, std::unique_ptr<Command>>>;

void add_commands(CLI::App& parent, std::span<const CommandEntry> commands, Parsers& parsers) {
  for (const CommandEntry& entry : commands) {
    CLI::App* parser = parent.add_subcommand(entry.name, entry.summary);
    std::unique_ptr<Command> command = entry.make();
    parser->group("Commands")->footer(command->notes());
    for (const Option& option : command->options()) {
      const auto add = [&](auto* target) { return declare(*parser, option, target); };
      std::visit(add, option.target)->required(option.required)->group(option.group);
    }
    add_commands(*parser, command->actions(), parsers);
    parsers.emplace_back(parser, std::move(command));
  }
}

// From the program down to the command that was named.
std::vector<const CLI::App*> chosen_parsers(const CLI::App& app) {
  std::vector<const CLI::App*> chosen{&app};
  while (!chosen.back()->get_subcommands().empty())
    chosen.push_back(chosen.back()->get_subcommands()[0]);
  return chosen;
}

}  // namespace

Exit run_command_line(std::span<const CommandEntry> commands, int argc, const char* const* argv) {
  CLI::App app("Tael runs financial models fast, with the training library's own scores.", "tael");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", fmt::format("tael {}", version()), "Print the version");
  app.require_subcommand(0, 1)->allow_extras();

  Parsers parsers;
  add_commands(app, commands, parsers);
  app.footer("'tael COMMAND --help' describes a command.");

  try {
    app.parse(argc, argv);
    for (const CLI::App* parser : chosen_parsers(app)) reject_extras(*parser);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Exit::Success;
  } catch (const CLI::ParseError& error) {
    std::string name;
    for (const CLI::App* parser : chosen_parsers(app))
      name += (name.empty() ? "" : " ") + parser->get_name();
    fmt::print(stderr, "{0}: {1}\nSee '{0} --help'.\n", name, error.what());
    return Exit::Usage;
  }
  for (const auto& [parser, command] : parsers) {
    if (parser->parsed()) return command->run();
  }
  fmt::print(stderr, "{}", app.help());
  return Exit::Usage;
}

}  // namespace tael::cli
