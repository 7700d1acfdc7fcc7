#pragma once

// These two passes turn choices between values into branches, which keep loops from vectorizing.
#pragma GCC optimize("no-thread-jumps", "no-tree-pre")
