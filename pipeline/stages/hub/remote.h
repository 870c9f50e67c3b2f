/* pipeline/stages/hub/remote.h - a model as the hub has it. */
#pragma once

#include "pipeline/stages/hub/client.h"
#include "pipeline/stages/hub/listing.h"

/* Finds the commit that the revision is at, and its files. */
int hub_remote_list(struct hub_client *client, const struct hub_model *model,
                    struct hub_listing *listing, struct pt_error *err);

/* Asks for a file of that commit, from first_byte on. */
int hub_remote_read(struct hub_client *client, const struct hub_model *model, const char *commit,
                    const char *name, int64_t first_byte, http_receiver *receive, void *context,
                    struct pt_error *err);
