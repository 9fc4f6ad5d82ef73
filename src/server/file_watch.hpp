#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace penstock::server {

// Tells when files have been saved, and never while they are half written.
//
// Changes are found by looking at what each path leads to, which works for editors that rename,
// for swapped symlinks and for network mounts alike. What looking cannot tell is that a writer
// has only paused; inotify is asked for that.
class FileWatch {
 public:
  FileWatch();
  FileWatch(const FileWatch&) = delete;
  ~FileWatch();

  // Paths that were watched already keep what was last seen of them.
  void watch(const std::vector<std::string>& paths);

  // Looks at the files. True if none is open for writing, and none has changed since the last look.
  bool look();
  // Whether the last look saw anything else than the one before mark_loaded().
  bool differs_from_loaded() const;
  void mark_loaded();

 private:
  // All zero for a file that is not there.
  struct Stamp {
    std::uint64_t device, inode;
    std::int64_t size, modified, changed;
    friend bool operator==(const Stamp&, const Stamp&) = default;
  };

  // A directory's watch, and a name in it.
  using Entry = std::pair<int, std::string>;

  struct File {
    Stamp seen;
    Stamp loaded;
    Entry entry;
  };

  static Stamp stamp_of(const std::string& path);
  Entry watch_directory_of(const std::string& path) const;
  void read_events();

  int inotify_;
  std::map<std::string, File> files_;
  std::set<Entry> being_written_;
};

}  // namespace penstock::server
