/* The table of commands, in the order in which the help lists them. */
#include <string.h>

#include "orchestrator/cli/command.h"

const struct command *const commands[] = {
    &init_command,
    &submit_command,
    &status_command,
    &logs_command,
    &stop_command,
    &resize_command,
    &predict_command,
    &report_command,
    &inspect_command,
    &gc_command,
    &doctor_command,
    &help_command,
    NULL,
};

const struct command *command_find(const char *name)
{
    for (size_t i = 0; commands[i] != NULL; i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

void command_suggest(struct suggestion *suggestion)
{
    for (size_t i = 0; commands[i] != NULL; i++)
        suggestion_offer(suggestion, commands[i]->name);
}
