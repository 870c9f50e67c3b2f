/* tests/fuzz/bundle.h - several files as one run of bytes, as `tail -v -n +1 FILE...` prints them.
 *
 *     ==> trn_X_Y.txt <==
 *     1 2
 *     0:1
 *
 *     ==> trn.json.gz <==
 *     {"title": "A file of such a name is packed on its way out, unless it is packed already."}
 *
 * Any bytes are a bundle. A file whose name could leave the folder is passed over. */
#pragma once

#include "base/buffer.h"

void bundle_unpack(const char *bundle, size_t size, const char *folder);
/* Appends a file, or all the files below a folder. */
void bundle_pack(struct buffer *bundle, const char *path);
