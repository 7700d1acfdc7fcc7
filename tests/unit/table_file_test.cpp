#include "io/table_file.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tomobatch {
namespace {

/// The rows as "item|cell|cell/...", followed by the warnings; or the refusal.
std::string table_read_from(const std::string& text) {
  const fs::path path = fs::path(::testing::TempDir()) / ("table-" + std::to_string(getpid()));
  write_file(path, text);
  std::string found;
  try {
    const TableFile table = read_table(path, [](const std::string& key) { return key.starts_with("geometry."); });
    for (const TableFile::Row& row : table.rows) found += row.item + "|" + join(row.cells, "|") + "/";
    for (const std::string& warning : table.warnings) found += warning.substr(path.string().size());
  } catch (const JobError& error) {
    found = std::string(error.what()).substr(path.string().size());
  }
  fs::remove(path);
  return found;
}

TEST(TableFile, ReadsWhatSpreadsheetsSave) {
  for (const char* text : {
           "item,geometry.center,note\na,295.5,x y\nb,,\n",
           "\xEF\xBB\xBFItem;Geometry . Center;note\r\na;295,5;x y\r\nb;;\r\n",
           "item\tgeometry.center\tnote\ra\t295,5\tx y\rb",
           "sep=;\nMonday, beamline 2\n;;\n;item;;geometry.center;note;;\n;a;;295,5;x y;;\n\n;b;;;;;\n;;;;\n",
           "\"\",\"item\",\"geometry.center\",\"note\"\n1, \"a\" ,\"295,5\",x y\u00A0\n# not yet, c\n2,b,,\n",
           "geometry.center,item,note\n295.5,a,x y\ngeometry.center,item,note\n,b\n",
       })
    EXPECT_EQ(table_read_from(text), "a|295.5|x y/b||/") << text;
  EXPECT_EQ(table_read_from("item,note\n\"a,1\",\"5\"\" disc;\nbent\"\n"), "a,1|5\" disc;\nbent/");
}

TEST(TableFile, RespellsNumbersAndNothingElse) {
  EXPECT_EQ(table_read_from("item;geometry.a;geometry.b;own;text\n1,5;1,250;auto;0,5;1,2\nb;\u22121.234,5;1 000;7;x\n"),
            "1,5|1.250|auto|0.5|1,2/b|-1234.5|1000|7|x/");
  EXPECT_EQ(table_read_from("item;geometry.a;geometry.b\na;295.889;[1,2]\nb;1,5E-3;2.5\n"),
            "a|295.889|[1,2]/b|1.5E-3|2.5/");
  EXPECT_EQ(table_read_from("item,geometry.a,own\n007,\"1,000,000\",\"1,2\"\n"), "007|1000000|1,2/");
}

TEST(TableFile, NamesTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"", ": it is empty"},
      {"PK\3\4", ": it is a workbook"},
      {"item,note\na,x\nb,M\xFCller\n", ", row 3: its encoding is not UTF-8"},
      {"name;geometry.center\na;1\n", ": it has no column 'item'; its first row is 'name', 'geometry.center'"},
      {"item,note,Note\n", ", row 1: columns 2 and 3 both have the title 'Note'"},
      {"item,geometry.center\n\na,295,5\n", ", row 3: '5' stands in column 3, which has no title"},
      {"item,note\na,\"x\ny\"\nb,\"open\nc,z\n", ", row 3: a quote is not closed"},
      {"item,note\n,x\n", ", row 2: it names no item"},
      {"item\na\nb\na\n", ", row 4: 'a' has row 2 already"},
      {"item,geometry.a\na,\"1,000\"\n", ", row 2: '1,000' under geometry.a may mean 1000 or 1.000"},
      {"item;geometry.a\na;0,5\nb;1.000\n", ", row 3: '1.000' under geometry.a may mean 1.000 or 1000"},
      {"item;geometry.a\na;1.000\n", "a|1.000/, row 2: '1.000' under geometry.a is read with a decimal point"},
      {"item,note,geometry.a\na,5\n", "a|5|/, row 2: fewer cells than the header's 3"},
  };
  for (const auto& [text, start] : cases) EXPECT_EQ(table_read_from(text).substr(0, std::strlen(start)), start);
}

}  // namespace
}  // namespace tomobatch
