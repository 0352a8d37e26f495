package fs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const fuseDevice = "/dev/fuse"

// attach mounts directly if this process may, and else through fusermount3.
func attach(mountpoint string, root gofs.InodeEmbedder, options *gofs.Options) (*fuse.Server, error) {
	if _, err := os.Stat(fuseDevice); err != nil {
		return nil, fmt.Errorf("%w: run 'modprobe fuse', or start the container with '--device /dev/fuse --cap-add SYS_ADMIN'", err)
	}
	tree := gofs.NewNodeFS(root, options)
	direct := options.MountOptions
	direct.DirectMountStrict = true
	server, err := fuse.NewServer(tree, mountpoint, &direct)
	if errors.Is(err, os.ErrPermission) {
		server, err = attachThroughHelper(tree, mountpoint, &options.MountOptions)
	}
	if err != nil {
		return nil, err
	}
	// No WaitMount: the mount is ready, and it would open a file there. A process that is killed
	// with a file open on its own mount waits for itself, and can never end.
	go server.Serve()
	return server, nil
}

func attachThroughHelper(tree fuse.RawFileSystem, mountpoint string, options *fuse.MountOptions) (*fuse.Server, error) {
	if _, err := fusermount(); err != nil {
		return nil, err
	}
	server, err := fuse.NewServer(tree, mountpoint, options)
	if err == nil {
		return server, nil
	}
	// fusermount3 has printed its own reason.
	advice := "the mount point must be yours to write to, and a container needs '--cap-add SYS_ADMIN'"
	switch {
	case unix.Access(fuseDevice, unix.R_OK|unix.W_OK) != nil:
		advice = "this user may not open " + fuseDevice + ", whose usual mode is 0666"
	case options.AllowOther:
		advice = "letting other users in needs the line user_allow_other in /etc/fuse.conf"
	}
	return nil, fmt.Errorf("%s: %s", strings.TrimSpace(err.Error()), advice)
}

func fusermount() (string, error) {
	for _, name := range []string{"fusermount3", "/bin/fusermount3", "fusermount", "/bin/fusermount"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("without privileges this needs fusermount3: install the fuse3 package, as with 'sudo apt install fuse3' or 'sudo dnf install fuse3'")
}

func detach(mountpoint string, lazy bool) error {
	flags, option := unix.UMOUNT_NOFOLLOW, "-u"
	if lazy {
		flags, option = flags|unix.MNT_DETACH, "-uz"
	}
	if err := unix.Unmount(mountpoint, flags); !errors.Is(err, syscall.EPERM) {
		return err
	}
	helper, err := fusermount()
	if err != nil {
		return err
	}
	return runHelper(helper, option, "--", mountpoint)
}

// mounted reports whether the topmost mount at this real path is ours.
func mounted(mountpoint string) bool {
	table, _ := os.ReadFile("/proc/self/mounts")
	escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(mountpoint)
	ours := false
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 2 && fields[1] == escaped {
			ours = fields[2] == "fuse."+typeName
		}
	}
	return ours
}
