#include "control/state/state_file.h"

#include <gtest/gtest.h>

#include <semaphore>

#include "absl/strings/str_replace.h"
#include "tests/control/file_text.h"

namespace apilb {
namespace {

SavedState SampleState() {
  return {.added = {{{"127.0.0.14", 6443}, {2, 1}}, {{"cp-5.example", 6443}, {}}},
          .removed = {{"127.0.0.11", 6443}},
          .excluded = {*Address::Parse("127.0.0.15:6443")},
          .drained = {{"127.0.0.12", 6443}},
          .discovered = {*Address::Parse("[::1]:6443")}};
}

// Every later release must pass these two with the samples as they are.
TEST(SavedState, ReadsTheSampleOfFormat1) {
  const std::string sample = FileText(SAMPLES_DIR "/state-1.json");
  EXPECT_EQ(DecodeState(sample).value(), SampleState());
  EXPECT_EQ(DecodeState("\xEF\xBB\xBF" + absl::StrReplaceAll(sample, {{"\n", "\r\n"}})).value(),
            SampleState());
}

TEST(SavedState, ReadsTheSampleOfFormat2) {
  SavedState limited;
  limited.added[{"127.0.0.21", 6443}].max_connections = 500;
  const SavedPools pools = {{"default", {SampleState()}},
                            {"ingress", {{.drained = {{"w-1", 30080}}}}},
                            {"tenant-a",
                             {limited,
                              {{{"kubeconfig", "/etc/apilb/a.kubeconfig"},
                                {"server-names", "api.a.example,*.a.example"}}}}},
                            {"tenant-b", {{}, Settings()}}};
  EXPECT_EQ(DecodePools(FileText(SAMPLES_DIR "/state-2.json")).value(), pools);
  EXPECT_EQ(DecodePools(EncodePools(pools)).value(), pools);
}

TEST(SavedState, ReadsTheSampleWithAFleetAndAService) {
  const SavedPools pools = {{"default",
                             {{.external_drains = {{{"10.0.0.11", 6443}, std::chrono::seconds(30)},
                                                   {{"cp-2.example", 6443}, std::nullopt}}}}},
                            {"red.api",
                             {{.endpoints = {{{"10.244.0.5", 6443}, {.priority = 2}}}},
                              {{{"allow", "192.0.2.0/24"}, {"server-names", "api.red.example"}}},
                              /*of_service=*/true}}};
  EXPECT_EQ(DecodePools(FileText(SAMPLES_DIR "/state-2-kubernetes.json")).value(), pools);
  EXPECT_EQ(DecodePools(EncodePools(pools)).value(), pools);
}

TEST(SavedState, KeepsNamesThatAPersonMayNoLongerWrite) {
  const SavedPools pools = {
      {"a",
       {{.added = {{{"192.0.2.11-13", 6443}, {}}}},
        {{{"check-server-name", "fd00::20:6443"}, {"server-names", "192.0.2.x,b.example"}}}}}};
  EXPECT_EQ(DecodePools(EncodePools(pools)).value(), pools);
}

TEST(SavedState, ReadsTheSampleWithTheAddressesOfNames) {
  const auto ip = [](const char* text) { return Address::FromIp(text, 0).value(); };
  const SavedPools pools = {
      {"default", {.answers = {{"cp-1.example", {ip("192.0.2.11"), ip("2001:db8::11")}}}}},
      {"ingress", {.answers = {{"w-1", {ip("192.0.2.21")}}}}}};
  EXPECT_EQ(DecodePools(FileText(SAMPLES_DIR "/state-2-names.json")).value(), pools);
  EXPECT_EQ(DecodePools(EncodePools(pools)).value(), pools);
}

TEST(SavedState, BadEntryOrListCostsOnlyItself) {
  const StateReading reading = ReadStateText(R"({"format": 2, "added": 7, "pools": {"?": {}},
      "drained": [3, "no address", "127.0.0.12"], "resolved": {"cp": ["x"]}})")
                                   .value();
  EXPECT_EQ(reading.pools, (SavedPools{{"default", {{.drained = {{"127.0.0.12", 6443}}}}}}));
  EXPECT_NE(reading.skipped.find("'added' has the wrong type"), std::string::npos);
}

TEST(SavedState, RefusesWrongValuesAndEveryTruncation) {
  const std::string text = EncodeState(SampleState());
  for (size_t size = 0; size < text.size() - 1; ++size) {
    ASSERT_FALSE(DecodeState(text.substr(0, size)).ok()) << size;
  }
  for (const auto& [right, wrong] :
       std::map<std::string, std::string>{{"\"weight\": 2", "\"weight\": 0"},
                                          {"\"priority\": 1", "\"priority\": 1.5"},
                                          {"\"format\": 2", "\"format\": \"2\""},
                                          {"\"drained\"", "\"drains\""},
                                          {"[::1]", "a-name"}}) {
    EXPECT_FALSE(DecodeState(absl::StrReplaceAll(text, {{right, wrong}})).ok()) << wrong;
  }
}

class StateFileTest : public testing::Test {
 protected:
  StateFileTest() {
    std::string folder = testing::TempDir() + "apilb-state-XXXXXX";
    folder_ = mkdtemp(folder.data());
    path_ = folder_ / "state.json";
  }
  ~StateFileTest() override { std::filesystem::remove_all(folder_); }

  std::unique_ptr<StateFile> Open() {
    return StateFile::Open(path_, log_, [this] { tries_.release(); }).value();
  }
  absl::Status NextTry(const StateFile& file) {
    tries_.acquire();
    return file.progress().status;
  }

  std::filesystem::path folder_;
  std::filesystem::path path_;
  Log log_{LogFormat::kText, [](std::string_view) {}};
  std::counting_semaphore<> tries_{0};
};

TEST_F(StateFileTest, LoadsWhatWasSavedThroughASymbolicLink) {
  std::ofstream(folder_ / "real") << EncodeState({});
  std::filesystem::create_symlink("real", path_);
  Open()->Save(kDefaultPool, {SampleState()});
  EXPECT_EQ(Open()->Load()[kDefaultPool].state, SampleState());
  EXPECT_TRUE(std::filesystem::is_symlink(path_));
}

TEST_F(StateFileTest, SetsAsideEachFileThatItCannotRead) {
  for (const char* text : {"first", "second", R"({"format": 3})"}) {
    std::ofstream(path_) << text;
    EXPECT_EQ(Open()->Load(), SavedPools());
  }
  EXPECT_EQ(FileText(folder_ / "state.json.corrupt"), "first");
  EXPECT_EQ(FileText(folder_ / "state.json.corrupt.2"), "second");
  EXPECT_EQ(FileText(folder_ / "state.json.newer"), R"({"format": 3})");
}

TEST_F(StateFileTest, DoesNotOverwriteANewerFormatThatItNeverLoaded) {
  std::ofstream(path_) << R"({"format": 3})";
  Open()->Save(kDefaultPool, {SampleState()});
  EXPECT_EQ(FileText(folder_ / "state.json.newer"), R"({"format": 3})");
}

TEST_F(StateFileTest, DoesNotOverwriteWhatItCouldNotReadAtTheStart) {
  const std::unique_ptr<StateFile> file = Open();
  std::filesystem::create_directory(path_);  // Root would read it whatever its permissions.
  EXPECT_EQ(file->Load(), SavedPools());
  std::filesystem::remove(path_);
  std::ofstream(path_) << EncodeState(SampleState());
  file->Save(kDefaultPool, {});
  ASSERT_TRUE(NextTry(*file).ok());
  EXPECT_EQ(FileText(folder_ / "state.json.unread"), EncodeState(SampleState()));

  file->Save(kDefaultPool, {SampleState()});
  ASSERT_TRUE(NextTry(*file).ok());
  EXPECT_FALSE(std::filesystem::exists(folder_ / "state.json.unread.2"));
}

TEST_F(StateFileTest, DoesNotOverwriteAFileThatAppearedAfterTheStart) {
  const std::unique_ptr<StateFile> file = Open();
  file->Save(kDefaultPool, file->Load()[kDefaultPool]);
  ASSERT_TRUE(NextTry(*file).ok());
  std::ofstream(path_) << EncodeState(SampleState());
  file->Save(kDefaultPool, {{.drained = {{"cp", 1}}}});
  ASSERT_TRUE(NextTry(*file).ok());
  EXPECT_EQ(FileText(folder_ / "state.json.unread"), EncodeState(SampleState()));
}

TEST_F(StateFileTest, DoesNotOverwriteAFileThatTookThePlaceOfItsOwn) {
  const std::unique_ptr<StateFile> file = Open();
  file->Load();
  file->Save(kDefaultPool, {{.drained = {{"cp", 1}}}});
  ASSERT_TRUE(NextTry(*file).ok());
  std::ofstream(path_) << EncodeState(SampleState());
  file->Save(kDefaultPool, {});
  ASSERT_TRUE(NextTry(*file).ok());
  EXPECT_EQ(FileText(folder_ / "state.json.unread"), EncodeState(SampleState()));
}

TEST_F(StateFileTest, AfterAHandoverReplacesOnlyTheFileThatWasRead) {
  std::ofstream(path_) << EncodeState(SampleState());
  const std::unique_ptr<StateFile> reader = Open();
  reader->Load();
  for (const StateFileRecord& previous :
       {reader->record(), {.unreadable = true}, {.known_path = "/another"}, {}}) {
    std::ofstream(path_) << EncodeState(SampleState());
    const std::unique_ptr<StateFile> file = Open();
    file->Inherit(previous, {});
    file->Save(kDefaultPool, {});
    ASSERT_TRUE(NextTry(*file).ok());
    EXPECT_EQ(std::filesystem::remove(folder_ / "state.json.unread"), previous != reader->record());
  }
}

TEST_F(StateFileTest, LeavesWhatIsNotAFileAloneAndKeepsTrying) {
  std::filesystem::create_directory(path_);
  const std::unique_ptr<StateFile> file = Open();
  file->Save(kDefaultPool, {SampleState()});
  EXPECT_FALSE(NextTry(*file).ok());
  ASSERT_TRUE(std::filesystem::is_directory(path_));
  std::filesystem::remove(path_);
  while (!NextTry(*file).ok()) {
  }
  EXPECT_EQ(DecodeState(FileText(path_)).value(), SampleState());
}

}  // namespace
}  // namespace apilb
