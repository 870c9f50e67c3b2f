/* pipeline/stages/hub/libcurl.h - libcurl, loaded on demand.
 *
 * It brings some thirty libraries with it, which would double the time that every ptflow process
 * takes to start. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

struct libcurl {
    char *(*version)(void);
    CURLcode (*global_init)(long flags);
    CURL *(*easy_init)(void);
    CURLcode (*easy_setopt)(CURL *handle, CURLoption option, ...);
    CURLcode (*easy_perform)(CURL *handle);
    CURLcode (*easy_getinfo)(CURL *handle, CURLINFO info, ...);
    const char *(*easy_strerror)(CURLcode code);
    void (*easy_cleanup)(CURL *handle);
};

/* The library stays loaded. */
int libcurl_load(struct libcurl *curl, struct pt_error *err);
