#include "control/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "control/base/log_queue.h"

namespace apilb {
namespace {

constexpr const char* kTextPattern = "%Y-%m-%dT%H:%M:%S.%eZ %l %v";
constexpr const char* kJsonPattern = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})";

// spdlog's own queue allocates all its slots at once, and waits for a blocked reader at exit.
class QueueSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit QueueSink(LogQueue& queue) : queue_(queue) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    queue_.Push({line.data(), line.size()});
  }
  void flush_() override {}

  LogQueue& queue_;
};

std::string RenderText(std::string_view text, LogFormat format) {
  text = text.substr(0, kMaxLogValue);
  const auto plain = [](char c) {
    return c > ' ' && c <= '~' && c != '"' && c != '\\' && c != '=';
  };
  if (format == LogFormat::kText && !text.empty() && std::ranges::all_of(text, plain)) {
    return std::string(text);
  }
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

std::string RenderValue(const LogField& field, LogFormat format) {
  if (const auto* text = std::get_if<std::string_view>(&field.value)) {
    return RenderText(*text, format);
  }
  if (const auto* number = std::get_if<double>(&field.value)) {
    return std::isfinite(*number) ? fmt::format("{:.3f}", *number) : "null";
  }
  return std::visit([](auto value) { return fmt::format("{}", value); }, field.value);
}

}  // namespace

Log::Log(LogFormat format, LogSink sink)
    : format_(format),
      queue_(LogQueue::Start(std::move(sink))),
      logger_(std::make_shared<spdlog::logger>("apilb", std::make_shared<QueueSink>(*queue_))) {
  logger_->set_pattern(format == LogFormat::kJson ? kJsonPattern : kTextPattern,
                       spdlog::pattern_time_type::utc);
}

Log::Log(Log& whole, std::string pool)
    : format_(whole.format_),
      queue_(whole.queue_),
      logger_(whole.logger_),
      pool_(std::move(pool)) {}

Log::~Log() {
  if (pool_) return;
  Flush();
  queue_->Stop();
}

void Log::Info(std::string_view event, const Fields& fields) {
  ReportDrops();
  logger_->info(Render(event, fields));
}

void Log::Warning(std::string_view event, const Fields& fields) {
  ReportDrops();
  logger_->warn(Render(event, fields));
}

void Log::Error(std::string_view event, const Fields& fields) {
  ReportDrops();
  logger_->error(Render(event, fields));
}

void Log::Flush(Duration patience) { queue_->Flush(patience); }

uint64_t Log::dropped() const { return queue_->dropped(); }

std::string Log::Render(std::string_view event, const Fields& fields) const {
  const bool json = format_ == LogFormat::kJson;
  std::string line = (json ? R"("event":)" : "") + RenderText(event, format_);
  const auto append = [&](const LogField& field) {
    line.append(json ? ",\"" : " ").append(field.key).append(json ? "\":" : "=");
    line.append(RenderValue(field, format_));
  };
  std::ranges::for_each(fields, append);
  if (pool_ && !pool_->empty()) append({"pool", *pool_});
  return line;
}

void Log::ReportDrops() {
  if (const uint64_t lines = queue_->TakeNewlyDropped(); lines > 0) {
    logger_->warn(Log(*this, "").Render("log_lines_dropped", {{"lines", lines}}));
  }
}

}  // namespace apilb
