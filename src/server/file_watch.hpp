#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace penstock::server {

// Tells when files have been saved, and never while they are half written.
//
// Changes are found by polling what each path leads to, which works for editors that rename,
// for swapped symlinks and for network mounts alike. What polling cannot tell is that a writer
// has only paused; inotify is asked for that.
class FileWatch {
 public:
  FileWatch();
  FileWatch(const FileWatch&) = delete;
  ~FileWatch();

  // Paths that were watched already keep what was last seen of them.
  void watch(const std::vector<std::string>& paths);

  // True if no file is open for writing, and none has changed since the last poll.
  bool poll();
  // Whether the last poll saw anything other than the one before mark_loaded().
  bool differs_from_loaded() const;
  void mark_loaded();

 private:
  // All zero for a file that is not there.
  struct FileStat {
    std::uint64_t device, inode;
    std::int64_t size, modified, changed;
    friend bool operator==(const FileStat&, const FileStat&) = default;
  };

  // A directory's watch, and a name in it.
  using DirectoryEntry = std::pair<int, std::string>;

  struct WatchedFile {
    FileStat seen;
    FileStat loaded;
    DirectoryEntry entry;
  };

  static FileStat stat_file(const std::string& path);
  DirectoryEntry watch_directory_of(const std::string& path) const;
  void read_events();

  int inotify_;
  std::map<std::string, WatchedFile> files_;
  std::set<DirectoryEntry> being_written_;
};

}  // namespace penstock::server
