#include "server/file_watch.hpp"

#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

namespace penstock::server {

FileWatch::FileWatch() : inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

FileWatch::~FileWatch() { close(inotify_); }

FileWatch::FileStat FileWatch::stat_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  const auto nanoseconds = [](const timespec& time) {
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  };
  return {status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

// The directory, because a file that is replaced is written to before it could be watched itself.
FileWatch::DirectoryEntry FileWatch::watch_directory_of(const std::string& path) const {
  std::error_code ignored;
  const auto real =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  constexpr std::uint32_t events =
      IN_MODIFY | IN_CLOSE_WRITE | IN_DELETE | IN_MOVE | IN_EXCL_UNLINK;
  return {inotify_add_watch(inotify_, real.parent_path().c_str(), events), real.filename()};
}

void FileWatch::watch(const std::vector<std::string>& paths) {
  std::map<std::string, WatchedFile> files;
  for (const std::string& path : paths) {
    const auto known = files_.find(path);
    const FileStat current = stat_file(path);
    files[path] = known != files_.end() ? known->second
                                        : WatchedFile{current, current, watch_directory_of(path)};
  }
  files_ = std::move(files);
}

bool FileWatch::poll() {
  bool is_stable = true;
  for (auto& [path, file] : files_) {
    const FileStat current = stat_file(path);
    if (current == file.seen) continue;
    is_stable = false;
    file.seen = current;
    file.entry = watch_directory_of(path);
  }
  read_events();
  std::erase_if(being_written_, [&](const DirectoryEntry& entry) {
    return std::ranges::none_of(files_,
                                [&](const auto& file) { return file.second.entry == entry; });
  });
  return is_stable && being_written_.empty();
}

void FileWatch::read_events() {
  std::array<char, 16 * 1024> buffer{};
  for (ssize_t size = 0; (size = read(inotify_, buffer.data(), buffer.size())) > 0;) {
    for (const char* at = buffer.data(); at < buffer.data() + size;) {
      inotify_event event{};
      std::memcpy(&event, at, sizeof(event));
      const DirectoryEntry entry{event.wd, event.len > 0 ? at + sizeof(event) : ""};
      at += sizeof(event) + event.len;
      if ((event.mask & IN_Q_OVERFLOW) != 0) being_written_.clear();
      if ((event.mask & IN_MODIFY) != 0) {
        being_written_.insert(entry);
      } else {
        being_written_.erase(entry);
      }
    }
  }
}

bool FileWatch::differs_from_loaded() const {
  return std::ranges::any_of(
      files_, [](const auto& file) { return file.second.seen != file.second.loaded; });
}

void FileWatch::mark_loaded() {
  for (auto& [path, file] : files_) file.loaded = file.seen;
}

}  // namespace penstock::server
