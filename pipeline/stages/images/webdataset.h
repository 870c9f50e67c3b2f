/* pipeline/stages/images/webdataset.h - index others' WebDataset shards where they lie.
 *
 * Each of their tars becomes one shard, as a link. If samples are to be set aside, it becomes one
 * in each split, and the two indexes divide its samples. Only resizing copies anything. */
#pragma once

#include "pipeline/stages/images/collection.h"

/* As collection_pack. */
int webdataset_pack(const struct collection_request *request, struct pt_error *err);
